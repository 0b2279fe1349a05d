"""Tentative changes to the cache."""

from collections.abc import Callable
from typing import Self

from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.holds import Hold, MoveHold, Purpose
from volcano_py.cluster.pods.pod import NONE, Pod, State


class Trial:
    """Places and evicts pods in the cache for a try. Leaving the `with` block undoes all of it.

    Call `keep` first to make the placements stand.
    """

    def __init__(self, cluster: Cluster) -> None:
        self.placed: list[Pod] = []
        self.lifted: Hold | None = None
        self._cluster = cluster
        self._absent: dict[Pod, Gang | None] = {}
        self._borrowed: list[Hold | MoveHold] = []
        self._undo: list[Callable[[], None]] = []
        self._looking_ahead = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.roll_back(0)
        for pod in list(self._absent):
            self.spare(pod)
        for hold in self._borrowed:
            self._cluster.holds.restore(hold)
        if self._looking_ahead:
            self._cluster.devices.claims.look_ahead(-1)

    def place(self, gang: Gang, pod: Pod, row: int) -> None:
        cluster = self._cluster

        def undo() -> None:
            self.placed.pop()
            cluster.vacate(pod)
            pod.node, pod.grants = "", NONE
            gang.advance(pod, State.PENDING)
            pod.model_charge = NONE

        if pod.needs:
            pod.grants = {supply: supply.choose(pod, row) for supply in pod.needs}
        pod.node = cluster.nodes.rows[row].name
        pod.model_charge = cluster.models.charge(pod.node, pod.shape.request)
        gang.advance(pod, State.BINDING)
        cluster.occupy(pod)
        self.placed.append(pod)
        self._undo.append(undo)

    def lift_hold(self, gang: Gang) -> None:
        """Lift the hold of the gang that is being placed. If the trial is kept, the hold ends."""
        if hold := self._cluster.holds.lift(gang):
            self._undo.append(lambda: self._cluster.holds.restore(hold))
            self.lifted = hold

    def borrow_hold(self, gang: Gang) -> None:
        """Lift a hold until the trial ends, even if it is kept."""
        if hold := self._cluster.holds.lift(gang):
            self._borrowed.append(hold)

    def borrow_move_hold(self, key: str) -> None:
        if hold := self._cluster.holds.lift_move(key):
            self._borrowed.append(hold)

    def borrow_reservations(self) -> None:
        for hold in self._cluster.holds.having(Purpose.RESERVATION):
            self.borrow_hold(hold.gang)

    def borrow_all_holds(self) -> None:
        for gang in list(self._cluster.holds.by_gang):
            self.borrow_hold(gang)
        for key in list(self._cluster.holds.for_moves):
            self.borrow_move_hold(key)

    def hold(self, hold: Hold) -> None:
        """Add a hold that ends with the trial."""

        def undo() -> None:
            self._cluster.holds.lift(hold.gang)

        self._cluster.holds.restore(hold)
        self._undo.append(undo)

    def look_ahead(self) -> None:
        """Until the trial ends, count as free the devices of claims whose pods have all gone."""
        if not self._looking_ahead:
            self._looking_ahead = True
            self._cluster.devices.claims.look_ahead(1)

    def evict(self, pod: Pod, gang: Gang | None = None) -> None:
        """Take a pod off its node, and out of `gang` and its queue, until it is spared.

        Marks do not cover this, and the end of the trial spares it even if the trial is kept.
        """
        if pod.needs:
            self.look_ahead()
        self._cluster.vacate(pod)
        if gang:
            gang.remove(pod)
        self._absent[pod] = gang

    def spare(self, pod: Pod) -> None:
        if gang := self._absent.pop(pod):
            gang.add(pod)
        self._cluster.occupy(pod)

    def mark(self) -> int:
        """A point that `roll_back` can return to."""
        return len(self._undo)

    def roll_back(self, mark: int) -> None:
        while len(self._undo) > mark:
            self._undo.pop()()

    def keep(self) -> None:
        self._undo.clear()
        for pod in self.placed:
            self._cluster.scheduling_queue.notify_neighbour(pod, came=True)
        if self.lifted:
            self._cluster.holds.notify_freed(self.lifted)
