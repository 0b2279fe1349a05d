"""What placement asks about a pod that needs more than its node's resources.

`supplies/base.py` tells the whole story. This half stands apart so that a Pod can refer to it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Generic, NamedTuple, TypeVar

from volcano_py.cluster.arrays import Mask, Scores
from volcano_py.cluster.pending.hints import Topic
from volcano_py.cluster.refusal import Refusal

P = TypeVar("P")
"""The cache's Pod."""


class Delay(NamedTuple):
    """Why a placed pod may not be bound yet."""

    reason: str
    hopeless: bool = False
    """Waiting will not help, so the plan is undone at once."""


class Need(ABC, Generic[P]):
    """One sort of need, such as for volumes."""

    @abstractmethod
    def obstacle(self, pod: P) -> Refusal | None:
        """Why no node will do, whatever is placed or evicted."""

    @abstractmethod
    def verdicts(self, pod: P) -> Iterable[tuple[str, Mask]]:
        """For a pod with no obstacle: each reason to rule nodes out, and the nodes that pass."""

    @abstractmethod
    def topics(self, pod: P) -> Iterable[Topic]:
        """The changes that could help a refused pod. Another pod's leaving needs no topic."""

    @abstractmethod
    def choose(self, pod: P, row: int) -> object:
        """What the pod would get on a node that passed. Change nothing."""

    @abstractmethod
    def occupy(self, pod: P) -> None:
        """Count a pod that is on `pod.node`. It has a grant only if this process placed it."""

    @abstractmethod
    def vacate(self, pod: P) -> None:
        """Undo `occupy`. Wake nobody: this may be a trial."""

    def follow(self, pod: P, *, present: bool) -> None:
        """One of our waiting or placed pods is about to join its gang, or has left it.

        This is the time to add to the `costs` of one that joins.
        """

    def diagnosis(self, pod: P) -> Iterable[tuple[str, Mask]]:
        """As `verdicts`, for a pod that was refused. It may take longer, to give finer reasons."""
        return self.verdicts(pod)

    def over_quota(self, pod: P) -> Refusal | None:
        """Say why if there is something free for the pod, but its queue may take none of it."""
        return None

    def annotations(self, pod: P) -> Iterable[tuple[str, str]]:
        """What the Binding of a placed pod adds to it."""
        return ()

    def preference(self, pod: P) -> Scores | None:
        """What to add to the score of each node."""
        return None

    def delay(self, pod: P) -> Delay | None:
        """What others must still do before a placed pod binds.

        If it has one when the plan is made, the plan waits, after its writes, until it has none.
        """
        return None
