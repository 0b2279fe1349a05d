"""Has the action `shuffle` gather free accelerators."""

from typing import Any, Self

from volcano_py.scheduling.eviction.turns import make_room
from volcano_py.scheduling.framework.base import Plugin
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.plugins.defrag.budget import DefragArguments, MoveBudget
from volcano_py.scheduling.plugins.defrag.defragmentation import Defragmentation
from volcano_py.scheduling.session import Session


class Defrag(Plugin[DefragArguments]):
    """Moves pods so that free accelerators come to lie together."""

    name = "defrag"
    arguments_model = DefragArguments
    needs_action = "shuffle"

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self.budget = MoveBudget(self.arguments)

    def inherit(self, previous: Self) -> None:
        self.budget.inherit(previous.budget)

    def open_session(self, now: float) -> None:
        self.budget.advance(now)

    def move(self, session: Session) -> Steps[None]:
        if session.preemptors:
            yield from make_room(session, "shuffle", Defragmentation(session, self.budget))
        if self.arguments.empty_nodes and self.budget.rounds.due(session.now):
            yield from Defragmentation(session, self.budget).empty_nodes()
