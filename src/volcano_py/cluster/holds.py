"""Room kept for a gang that cannot take it yet."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from itertools import chain
from typing import NamedTuple

import numpy as np

from volcano_py.api.quantity import Resources, add_to
from volcano_py.cluster.arrays import Rows
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.nodes.nodes import Nodes
from volcano_py.cluster.pending.hints import ClusterEvent
from volcano_py.cluster.pending.queue import SchedulingQueue
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.queues.models import Models
from volcano_py.cluster.queues.queue import Queue
from volcano_py.cluster.supplies.devices.reach import DeviceReach


class Purpose(Enum):
    REPAIR = auto()
    """A running gang has lost members, and this is the room found so far for their replacements."""
    NOMINATION = auto()
    """Pods were evicted to make this room."""
    RESERVATION = auto()
    """The room is draining by itself."""
    PROVISIONING = auto()
    """An autoscaler is adding the rest of the room."""


class Seat(NamedTuple):
    """One pod's part of a hold: room for its shape on one node."""

    node: str
    shape: Shape
    pod: str


@dataclass(frozen=True, slots=True)
class Hold:
    """Room on certain nodes, one seat for each pod, that only this gang may take."""

    gang: Gang
    seats: tuple[Seat, ...]
    purpose: Purpose
    queue: Queue | None = None
    """Charged for the seats, so that the quota is held as well as the room."""
    expiry: float = math.inf
    awaited: frozenset[str] = frozenset()
    """The victims of a nomination."""
    position: int = 0
    """Among the reservations."""
    lend_until: float = 0.0
    """A reservation's room is open to work that ends by then."""
    expected_start: float | None = None
    learned: bool = False
    """Whether that start rests on a learned estimate."""


@dataclass(frozen=True, slots=True)
class MoveHold:
    """Room kept for the replacements of moved pods.

    It names their gang by key, since a gang without a PodGroup vanishes until they are created.
    """

    key: str
    """The gang's, or a node's name if the hold only keeps pods off a node that is being emptied."""
    seats: tuple[Seat, ...]
    expiry: float
    awaited: frozenset[str]
    """The moved pods."""
    queue: Queue | None = None
    wanted: int = 0
    """How many pods the gang had running before the move."""
    give_up_at: float | None = None
    """Set once the moved pods have gone, in case no replacement comes."""


class Holds:
    """All held room. It counts as used, so a trial for the holder lifts the hold first."""

    def __init__(
        self, nodes: Nodes, waiting: SchedulingQueue, reach: DeviceReach, models: Models
    ) -> None:
        self.by_gang: dict[Gang, Hold] = {}
        self.for_moves: dict[str, MoveHold] = {}
        self.reserved: Resources = {}
        """The part of the nodes' use that is reservations, which overlap the pods still there."""
        self._nodes = nodes
        self._waiting = waiting
        self._reach = reach
        self._models = models

    def __iter__(self) -> Iterator[Hold | MoveHold]:
        return chain(self.by_gang.values(), self.for_moves.values())

    def __len__(self) -> int:
        return len(self.by_gang) + len(self.for_moves)

    def nodes(self) -> set[str]:
        """The names of the nodes on which some room is held."""
        return {seat.node for hold in self for seat in hold.seats}

    def having(self, purpose: Purpose) -> list[Hold]:
        holds = (hold for hold in self.by_gang.values() if hold.purpose is purpose)
        return sorted(holds, key=lambda hold: (hold.position, hold.gang.key))

    def of(self, gang: Gang, purpose: Purpose) -> Hold | None:
        hold = self.by_gang.get(gang)
        return hold if hold and hold.purpose is purpose else None

    def rows(self, hold: Hold | MoveHold) -> Rows:
        rows = {self._nodes.by_name[seat.node].row for seat in hold.seats}
        return np.array(sorted(rows - {-1}), np.intp)

    def without_seats(self, queues: Iterable[Queue]) -> dict[Queue, Resources]:
        """Each queue's `allocated`, less what it is charged for held room."""
        placed = {queue: dict(queue.allocated) for queue in queues}
        for hold in self:
            for queue in placed.keys() & hold.queue.lineage if hold.queue else ():
                for seat in hold.seats:
                    add_to(placed[queue], self.cost_of(seat), -1)
        return placed

    def cost_of(self, seat: Seat) -> Resources:
        """What the hold's queue is charged for the seat."""
        return {**seat.shape.charge, **self._models.charge(seat.node, seat.shape.request)}

    @contextmanager
    def charged_anew(self) -> Iterator[None]:
        """Wrap a change to what seats cost, such as a node's new model."""
        for hold in self:
            self._charge(hold, -1)
        yield
        for hold in self:
            self._charge(hold, 1)

    def put(self, hold: Hold) -> None:
        """Replace the gang's hold."""
        old = self.lift(hold.gang)
        self.restore(hold)
        self._waiting.single_out(hold.gang)
        if hold.expiry < math.inf:
            self._waiting.set_alarm(hold.gang, hold.expiry)
        if old and old.seats != hold.seats:
            self.notify_freed(old)

    def drop(self, gang: Gang) -> None:
        if hold := self.lift(gang):
            self.notify_freed(hold)

    def put_move(self, hold: MoveHold) -> None:
        old = self.lift_move(hold.key)
        self.restore(hold)
        self._waiting.alarms.add(hold.key, min(hold.expiry, hold.give_up_at or math.inf))
        if old and old.seats != hold.seats:
            self.notify_freed(old)

    def notify_freed(self, hold: Hold | MoveHold) -> None:
        """Tell those who wait that the hold's room may be open to them."""
        for seat in hold.seats:
            self._waiting.notify_room(seat.node, seat.shape.request)
            if seat.shape.devices:
                self._waiting.notify(ClusterEvent.NEEDS)
            self._waiting.notify_quota(seat.shape.charge, hold.queue)

    def review(self, gang: Gang, now: float) -> None:
        """Drop a hold that has expired, or that was made for other pods or another queue."""
        if (hold := self.by_gang.get(gang)) and (
            hold.expiry <= now
            or not gang.ours
            or hold.queue not in (None, gang.queue)
            or not _is_for_these_pods(hold)
        ):
            self.drop(gang)

    def lift(self, gang: Gang) -> Hold | None:
        """Take a hold away without telling those who wait."""
        if hold := self.by_gang.pop(gang, None):
            self._charge(hold, -1)
        return hold

    def lift_move(self, key: str) -> MoveHold | None:
        if hold := self.for_moves.pop(key, None):
            self._charge(hold, -1)
        return hold

    def restore(self, hold: Hold | MoveHold) -> None:
        if isinstance(hold, Hold):
            self.by_gang[hold.gang] = hold
        else:
            self.for_moves[hold.key] = hold
        self._charge(hold, 1)

    def _charge(self, hold: Hold | MoveHold, step: int) -> None:
        reserves = isinstance(hold, Hold) and hold.purpose is Purpose.RESERVATION
        for seat in hold.seats:
            self._nodes.charge(seat.node, seat.shape.request, step)
            if reserves:
                add_to(self.reserved, seat.shape.request, step)
            if seat.shape.devices:
                self._reach.hold(seat.node, seat.shape.devices, step)
            for queue in hold.queue.lineage if hold.queue else ():
                add_to(queue.allocated, self.cost_of(seat), step)


def expected_start(gang: Gang, hold: Hold | None) -> float | None:
    """When the gang should start: once its held room is free or it may evict, if sooner."""
    times = [hold.expected_start if hold else None, gang.promised_start if gang.pending else None]
    return min(filter(None, times), default=None)


def _is_for_these_pods(hold: Hold) -> bool:
    """Whether some seat's pod still waits, and plugins still see each such pod as they did."""
    pending = hold.gang.pending
    seats = [seat for seat in hold.seats if seat.pod in pending]
    return bool(seats) and all(s.shape.traits == pending[s.pod].shape.traits for s in seats)
