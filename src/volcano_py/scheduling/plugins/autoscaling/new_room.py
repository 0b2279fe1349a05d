"""Holds nodes, as they arrive one by one, for the gangs that they were bought for."""

from collections.abc import Sequence
from typing import NamedTuple

from volcano_py.cluster.holds import Hold, Purpose, Seat
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.framework.isolation import isolating
from volcano_py.scheduling.placement.gang import place_what_fits
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.plugins.autoscaling.orders import Order
from volcano_py.scheduling.session import Session


class Delivery(NamedTuple):
    order: Order
    counts_on_old_room: bool
    """The autoscaler bought only what was lacking, so the room that was free is needed too."""
    deadline: float


def hold_new_room(session: Session, deliveries: Sequence[Delivery]) -> Steps[None]:
    """Replace all such holds. The first delivery has the first pick."""
    cluster, holds = session.cluster, session.cluster.holds
    old = {hold.gang: hold for hold in holds.having(Purpose.PROVISIONING)}
    reservations = holds.having(Purpose.RESERVATION)
    reserved = {seat.node for hold in reservations for seat in hold.seats}
    new: list[Hold] = []
    with Trial(cluster) as future:
        for gang in (*old, *(hold.gang for hold in reservations)):
            future.borrow_hold(gang)
        for delivery in deliveries:
            if (gang := delivery.order.gang) in holds.by_gang:
                continue  # A repair or a nomination holds its room.
            with isolating(cluster, gang):
                if seats := (yield from _seats(session, delivery, reserved)):
                    new.append(Hold(gang, seats, Purpose.PROVISIONING, None, delivery.deadline))
                    future.hold(new[-1])
    for gang in old.keys() - {hold.gang for hold in new}:
        holds.drop(gang)
    for hold in (hold for hold in new if hold != old.get(hold.gang)):
        holds.put(hold)
        if any(seat.node in reserved for seat in hold.seats):
            cluster.nodes.edits += 1  # Which has the reservations planned again.


def _seats(session: Session, delivery: Delivery, reserved: set[str]) -> Steps[tuple[Seat, ...]]:
    order, nodes = delivery.order, session.cluster.nodes

    def is_due_to_it(name: str) -> bool:
        new = nodes.described[nodes.by_name[name].row].created >= order.pods_created
        return new or (delivery.counts_on_old_room and name not in reserved)

    with Trial(session.cluster) as trial:
        placement = session.placement(trial, order.gang, borrowing=True)
        yield from place_what_fits(placement, session.placeable(order.gang))
        return tuple(Seat(p.node, p.shape, p.key) for p in trial.placed if is_due_to_it(p.node))
