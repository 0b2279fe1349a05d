"""Things that a pod needs besides its node's resources, such as volumes and devices.

Each sort is a `Supply`: a part of the cache with watched kinds of its own. The cache builds every
named subclass in this package, and their rules hold whichever plugins are listed. A pod that
needs nothing of a supply meets it only in `read`. For the others:

1. `read` gives the need, which is kept in `pod.needs[supply]`.
2. `obstacle` and `verdicts` say where the pod may go. While it is refused, its gang sleeps on
   `topics`, and the supply's handlers call `waiting.announce` with the topics that change.
3. `Trial.place` keeps what `choose` gives in `pod.grants[supply]`, then calls `occupy`.
4. `occupy` and `vacate` do all the counting, for every scheduler's pods. A pod is vacated when
   a trial is undone or evicts it, when its bind fails, and when it leaves. A spared pod occupies
   again with the same grant, and so does a newer record of a pod that has not moved.
5. The plan carries `preparations`, each written by the `Preparer` for its type (see
   runtime/binding/commits.py). No pod of the plan binds while any has a `delay`.

Such pods are placed one by one, and neither they nor the nodes stand in for each other.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, NamedTuple

from volcano_py.api.kinds import Change, Kind
from volcano_py.api.pod import PodObject
from volcano_py.catalogue import subclasses
from volcano_py.cluster.nodes.nodes import Mask, Nodes, Scores
from volcano_py.cluster.pending.queue import SchedulingQueue, Topic
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.refusal import Refusal


class Delay(NamedTuple):
    reason: str
    hopeless: bool = False
    """Waiting will not help, so the plan is undone at once."""


class Supply(ABC):
    name: ClassVar[str]
    handlers: Mapping[Kind[Any], Callable[[Change[Any]], None]]

    def __init__(self, nodes: Nodes, waiting: SchedulingQueue) -> None:
        self.nodes = nodes
        self.waiting = waiting

    @abstractmethod
    def read(self, pod: PodObject) -> Hashable | None:
        """What the pod alone says that it needs. Runs on every pod event, so None must be quick."""

    @abstractmethod
    def obstacle(self, pod: Pod) -> Refusal | None:
        """Why no node will do, whatever is placed or evicted."""

    @abstractmethod
    def verdicts(self, pod: Pod) -> Iterable[tuple[str, Mask]]:
        """For a pod with no obstacle: each reason to rule nodes out, and the nodes that pass."""

    @abstractmethod
    def topics(self, pod: Pod) -> Iterable[Topic]:
        """The changes that could help a refused pod. Another pod's leaving needs no topic."""

    @abstractmethod
    def choose(self, pod: Pod, row: int) -> object:
        """What the pod would get on a node that passed. Change nothing."""

    @abstractmethod
    def occupy(self, pod: Pod) -> None:
        """Count a pod that is on `pod.node`. It has a grant only if this process placed it."""

    @abstractmethod
    def vacate(self, pod: Pod) -> None:
        """Undo `occupy`. Wake nobody: this may be a trial."""

    @abstractmethod
    def preparations(self, pods: Sequence[Pod]) -> Iterable[object]:
        """What must be written before these pods of one plan bind, as plain data."""

    def preference(self, pod: Pod) -> Scores | None:
        """What to add to the score of each node."""
        return None

    def delay(self, pod: Pod) -> Delay | None:
        """What others must still do before a placed pod binds.

        If it has one when the plan is made, the plan waits, after its writes, until it has none.
        """
        return None


@cache
def supply_types() -> list[Callable[[Nodes, SchedulingQueue], Supply]]:
    return subclasses("volcano_py.cluster", Supply, "name")


def delays(pods: Iterable[Pod]) -> Iterable[Delay]:
    return (delay for pod in pods for supply in pod.needs if (delay := supply.delay(pod)))
