"""Room kept for a gang that cannot take it yet."""

from dataclasses import dataclass
from typing import NamedTuple

from volcano_py.cluster.gang import Gang
from volcano_py.cluster.nodes import Nodes
from volcano_py.cluster.shape import Shape
from volcano_py.cluster.waiting import Signal, Waiting


class Seat(NamedTuple):
    node: str
    shape: Shape


@dataclass(frozen=True, slots=True)
class Hold:
    gang: Gang
    seats: tuple[Seat, ...]
    reason: str
    expiry: float


class Holds:
    """Held room counts as used. A trial for the holder lifts the hold first."""

    def __init__(self, nodes: Nodes, waiting: Waiting) -> None:
        self.by_gang: dict[Gang, Hold] = {}
        self._nodes = nodes
        self._waiting = waiting

    def put(self, hold: Hold) -> None:
        """Replace the gang's hold."""
        old = self.lift(hold.gang)
        self.restore(hold)
        self._waiting.set_alarm(hold.gang, hold.expiry)
        if old and old.seats != hold.seats:
            self._waiting.signals.add(Signal.ROOM)

    def drop(self, gang: Gang) -> None:
        if self.lift(gang):
            self._waiting.signals.add(Signal.ROOM)

    def lift(self, gang: Gang) -> Hold | None:
        """Take a hold away without telling those who wait."""
        hold = self.by_gang.pop(gang, None)
        for seat in hold.seats if hold else ():
            self._nodes.charge(seat.node, seat.shape.request, -1)
        return hold

    def restore(self, hold: Hold) -> None:
        self.by_gang[hold.gang] = hold
        for seat in hold.seats:
            self._nodes.charge(seat.node, seat.shape.request, 1)
