"""What `reservation` and `sla` have in common: both have room held for gangs that are overdue."""

from typing import Any, Self

from volcano_py.scheduling.framework.base import A, Plugin
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.plugins.reservation.arguments import ReservationArguments
from volcano_py.scheduling.plugins.reservation.reservations import Reservations
from volcano_py.scheduling.session import Session


class HoldsRoom(Plugin[A]):
    """A plugin that has room held for overdue gangs.

    If both plugins are listed, `reservation` does that for both, so that there is only one line.
    """

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self._reservations = Reservations()

    def inherit(self, previous: Self) -> None:
        self._reservations = previous._reservations

    def before_allocating(self, session: Session, *, room_freed: bool) -> Steps[None]:
        if self._keeps_the_line(session):
            yield from self._reservations.before_allocating(session, room_freed=room_freed)

    def after_allocating(self, session: Session) -> Steps[None]:
        if self._keeps_the_line(session):
            yield from self._reservations.after_allocating(session)

    def _keeps_the_line(self, session: Session) -> bool:
        if isinstance(self.arguments, ReservationArguments):
            self._reservations.arguments = self.arguments
            return True
        return len(session.policy.having(HoldsRoom)) == 1
