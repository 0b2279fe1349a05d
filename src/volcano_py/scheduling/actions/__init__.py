"""The steps of a session, by their names in the config."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from volcano_py.scheduling.actions import allocate, enqueue, preempt, reclaim, shuffle
from volcano_py.scheduling.eviction.moves import seat_replacements
from volcano_py.scheduling.eviction.nomination import seat_nominees
from volcano_py.scheduling.eviction.turns import EvictionStrategy
from volcano_py.scheduling.framework.action_names import PREEMPT_ACTIONS, RECLAIM_ACTIONS
from volcano_py.scheduling.framework.arguments import Arguments
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Session


class Action(NamedTuple):
    """One step of a session that a config may list."""

    run: Callable[[Session], Steps[None]]
    arguments_model: type[Arguments]
    evicts: bool = False
    strategy: Callable[[Session], EvictionStrategy | None] | None = None
    """Whom it may evict for a gang that waits."""


def _allocate(session: Session) -> Steps[None]:
    yield from seat_nominees(session)
    yield from seat_replacements(session)
    yield from allocate.allocate(session)


def _preempt(name: str) -> Action:
    run, strategy = partial(preempt.preempt, action=name), partial(preempt.Preempting, action=name)
    return Action(run, preempt.PreemptArguments, evicts=True, strategy=strategy)


def _reclaim(name: str) -> Action:
    run, strategy = partial(reclaim.reclaim, action=name), partial(reclaim.reclaiming, action=name)
    return Action(run, reclaim.ReclaimArguments, evicts=True, strategy=strategy)


ACTIONS = {
    "enqueue": Action(enqueue.enqueue, enqueue.EnqueueArguments),
    "allocate": Action(_allocate, allocate.AllocateArguments),
    "backfill": Action(allocate.backfill, allocate.BackfillArguments),
    "shuffle": Action(shuffle.shuffle, shuffle.ShuffleArguments, evicts=True),
    **{name: _preempt(name) for name in PREEMPT_ACTIONS},
    **{name: _reclaim(name) for name in RECLAIM_ACTIONS},
}
