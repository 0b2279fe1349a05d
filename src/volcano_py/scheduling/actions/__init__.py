"""Internal. The steps of a session, by their names in the config."""

from collections.abc import Callable
from typing import NamedTuple

from volcano_py.scheduling.actions import allocate, enqueue
from volcano_py.scheduling.hooks import Arguments
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Session


class Action(NamedTuple):
    run: Callable[[Session], Steps[None]]
    arguments_model: type[Arguments]


ACTIONS = {
    "enqueue": Action(enqueue.enqueue, enqueue.EnqueueArguments),
    "allocate": Action(allocate.allocate, allocate.AllocateArguments),
    "backfill": Action(allocate.backfill, allocate.BackfillArguments),
}
