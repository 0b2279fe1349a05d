"""The steps of a session, by their names in the config."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from volcano_py.scheduling.actions import allocate, enqueue, preempt, reclaim, shuffle
from volcano_py.scheduling.eviction.moves import seat_replacements
from volcano_py.scheduling.eviction.nomination import seat_nominees
from volcano_py.scheduling.eviction.turns import EvictionStrategy
from volcano_py.scheduling.framework.arguments import Arguments
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Session


class Action(NamedTuple):
    run: Callable[[Session], Steps[None]]
    arguments_model: type[Arguments]
    evicts: bool = False
    strategy: Callable[[Session], EvictionStrategy | None] | None = None
    """Whom it may evict for a gang that waits."""


def _allocate(session: Session) -> Steps[None]:
    yield from seat_nominees(session)
    yield from seat_replacements(session)
    yield from allocate.allocate(session)


ACTIONS = {
    "enqueue": Action(enqueue.enqueue, enqueue.EnqueueArguments),
    "allocate": Action(_allocate, allocate.AllocateArguments),
    "backfill": Action(allocate.backfill, allocate.BackfillArguments),
    "shuffle": Action(shuffle.shuffle, shuffle.ShuffleArguments, evicts=True),
    # Volcano's gang actions add whole gangs as victims, which we always consider.
    **{
        name: Action(partial(run, action=name), arguments, True, partial(strategy, action=name))
        for run, arguments, strategy, names in (
            (
                preempt.preempt,
                preempt.PreemptArguments,
                preempt.Preempting,
                ("preempt", "gangpreempt"),
            ),
            (
                reclaim.reclaim,
                reclaim.ReclaimArguments,
                reclaim.reclaiming,
                ("reclaim", "gangreclaim"),
            ),
        )
        for name in names
    },
}
