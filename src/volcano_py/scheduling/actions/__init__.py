"""Internal. The steps of a session, by their names in the config."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from volcano_py.scheduling.actions import allocate, enqueue, preempt, reclaim, shuffle
from volcano_py.scheduling.eviction.moves import seat_replacements
from volcano_py.scheduling.eviction.nomination import seat_nominees
from volcano_py.scheduling.framework.hooks import Arguments
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Session


class Action(NamedTuple):
    run: Callable[[Session], Steps[None]]
    arguments_model: type[Arguments]
    evicts: bool = False


def _allocate(session: Session) -> Steps[None]:
    yield from seat_nominees(session)
    yield from seat_replacements(session)
    yield from allocate.allocate(session)


ACTIONS = {
    "enqueue": Action(enqueue.enqueue, enqueue.EnqueueArguments),
    "allocate": Action(_allocate, allocate.AllocateArguments),
    "backfill": Action(allocate.backfill, allocate.BackfillArguments),
    "shuffle": Action(shuffle.shuffle, shuffle.ShuffleArguments, evicts=True),
    # Volcano's gang actions differ from its others in what is always so here.
    **{
        name: Action(partial(run, action=name), arguments, evicts=True)
        for run, arguments, names in (
            (preempt.preempt, preempt.PreemptArguments, ("preempt", "gangpreempt")),
            (reclaim.reclaim, reclaim.ReclaimArguments, ("reclaim", "gangreclaim")),
        )
        for name in names
    },
}
