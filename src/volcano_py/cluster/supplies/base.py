"""Things that a pod needs besides its node's resources, such as volumes and devices.

Each sort is a `Supply`: a part of the cache with watched kinds of its own. The cache builds every
named subclass in this package, and their rules hold whichever plugins are listed. A pod that
needs nothing of a supply meets it only in `read`. For the others:

1. `read` gives the need, which is kept in `pod.needs[supply]`.
2. `obstacle` and `verdicts` say where the pod may go. While it is refused, its gang waits for
   `topics`, and the supply's handlers call `waiting.notify` with the topics that change.
3. `Trial.place` keeps what `choose` gives in `pod.grants[supply]`, then calls `occupy`.
4. `occupy` and `vacate` do all the counting, for every scheduler's pods. A pod is vacated when
   a trial is undone or evicts it, when its bind fails, and when it leaves. A spared pod occupies
   again with the same grant, and so does a newer record of a pod that has not moved.
5. The plan carries `preparations`, each written by the `Preparer` for its type (see
   runtime/binding/commits.py). No pod of the plan binds while any has a `delay`. Each Binding
   carries the pod's `annotations`.

Such pods are placed one by one, and neither they nor the nodes stand in for each other.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, NamedTuple

from volcano_py.api.kinds import Change, Kind
from volcano_py.api.pod import PodObject
from volcano_py.api.quantity import Resources
from volcano_py.catalogue import subclasses
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.gangs.gangs import Gangs
from volcano_py.cluster.nodes.nodes import Nodes
from volcano_py.cluster.pending.queue import SchedulingQueue
from volcano_py.cluster.pods.need import Delay, Need
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.refusal import Refusal
from volcano_py.cluster.supplies.devices.reach import DeviceReach


class SupplyContext(NamedTuple):
    """The parts of the cache that a supply stands on."""

    nodes: Nodes
    waiting: SchedulingQueue
    gangs: Gangs
    reach: DeviceReach
    over_quota: Callable[[Gang, Resources], Refusal | None]
    """Why the plugins would not let a gang's queue take so much more."""


class Supply(Need[Pod], ABC):
    name: ClassVar[str]
    handlers: Mapping[Kind[Any], Callable[[Change[Any]], None]]

    def __init__(self, context: SupplyContext) -> None:
        self.nodes = context.nodes
        self.waiting = context.waiting

    @abstractmethod
    def read(self, pod: PodObject) -> Hashable | None:
        """What the pod alone says that it needs. Runs on every pod event, so None must be quick."""

    @abstractmethod
    def preparations(self, pods: Sequence[Pod]) -> Iterable[object]:
        """What must be written before these pods of one plan bind, as plain data."""


@cache
def supply_types() -> list[Callable[[SupplyContext], Supply]]:
    return subclasses("volcano_py.cluster", Supply, "name")


def delays(pods: Iterable[Pod]) -> Iterable[Delay]:
    return (delay for pod in pods for supply in pod.needs if (delay := supply.delay(pod)))
