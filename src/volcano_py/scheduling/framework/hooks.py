"""What a plugin is, and the points at which it can take part. A plugin implements only some.

Hooks run on trial states too. They must not change the cache, read a clock or do I/O.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import (
    Annotated,
    Any,
    ClassVar,
    Generic,
    Protocol,
    TypeAlias,
    TypeVar,
    runtime_checkable,
)

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from volcano_py.api.quantity import Resources
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.nodes.nodes import Mask, Scores
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.queues.queues import Queue
from volcano_py.cluster.refusal import Refusal

Rank: TypeAlias = float | tuple[float, ...]
"""Lower goes first. A tie passes the question to the next plugin in the config."""

Verdicts: TypeAlias = Iterable[tuple[str, Mask]]
"""For each rule, how to describe a node that fails it, and the nodes that pass."""


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Number: TypeAlias = Annotated[float, BeforeValidator(_not_boolean), Field(ge=0, le=1e9)]
"""An argument such as a weight or a number of seconds."""


class Arguments(BaseModel):
    """The `arguments` of a plugin or an action. Give fields Volcano's dotted keys as aliases."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


A = TypeVar("A", bound=Arguments)


class Plugin(Generic[A]):
    """Built when the config is loaded, and again when it is reloaded."""

    name: ClassVar[str]
    arguments_model: ClassVar[type[Arguments]] = Arguments
    excludes: ClassVar[tuple[str, ...]] = ()
    """Plugins that cannot be listed beside this one."""
    hierarchical: ClassVar[bool] = False
    """Whether it takes the flag `enableHierarchy`."""

    def __init__(self, cluster: Cluster, arguments: A, flags: Mapping[str, bool]) -> None:
        self.cluster = cluster
        self.arguments = arguments
        self.flags = flags
        """The `enable...` keys that the config gives beside the plugin's name."""

    def inherit(self, previous: Any) -> None:
        """Take over what must outlive a reload from the instance that this one replaces."""

    def open_session(self, now: float) -> None:
        """Runs before every session, so its cost must not grow with the number of nodes."""


@runtime_checkable
class QueueOrder(Protocol):
    def queue_rank(self, queue: Queue) -> Rank:
        """Asked again after each of the queue's gangs is served."""


@runtime_checkable
class GangOrder(Protocol):
    def gang_rank(self, gang: Gang) -> Rank:
        """Orders the gangs of one queue. Asked again after the gang is served."""


@runtime_checkable
class PodOrder(Protocol):
    def pod_rank(self, pod: Pod) -> Rank:
        """Orders the pending pods of one gang."""


@runtime_checkable
class Admission(Protocol):
    def admits(self, gang: Gang) -> Refusal | bool:
        """True permits and False abstains. The first tier with a vote decides; a refusal wins."""


@runtime_checkable
class Quota(Protocol):
    def over_quota(self, gang: Gang, request: Resources, *, borrowing: bool) -> Refusal | None:
        """Say why the gang's queue may not take this much more.

        A gang refused with Cause.SHARE is asked again with `borrowing` once all others are served.
        """


@runtime_checkable
class NodeFilter(Protocol):
    def filter_nodes(self, shape: Shape) -> Verdicts:
        """Cached until a node's description changes, so it must not depend on pods."""


@runtime_checkable
class NeighbourFilter(Protocol):
    def filter_by_neighbours(self, pod: Pod) -> Verdicts:
        """Asked for every pod: yield nothing, quickly, when there is nothing to say."""


@runtime_checkable
class NodeScore(Protocol):
    def score_nodes(self, shape: Shape, eligible: Mask) -> Scores | None:
        """Higher is better, and scores add up. Cached like `filter_nodes`."""


class Load(Protocol):
    def __getitem__(self, resource: str) -> Scores:
        """For some of the nodes, the fraction that would be in use with the pod on each."""


@runtime_checkable
class LoadScore(Protocol):
    def score_load(self, shape: Shape, load: Load) -> Scores | None:
        """Score each node from its own load alone. Asked only about nodes whose load changed."""


@runtime_checkable
class NeighbourScore(Protocol):
    def score_by_neighbours(self, pod: Pod, scores: Scores) -> Scores | None:
        """Give what to add to `scores`, where -inf marks a node that is ruled out.

        Asked for every pod: return None, quickly, when there is nothing to say.
        """


@runtime_checkable
class Protection(Protocol):
    def protects(self, pod: Pod) -> bool:
        """True is a veto on evicting the pod, from any tier. Cached until its gang changes."""


@runtime_checkable
class Budget(Protocol):
    def may_disrupt(self, pods: Collection[Pod], earlier: Collection[Pod]) -> bool:
        """Whether these pods of one gang may go too, after the `earlier` victims of one plan."""


@runtime_checkable
class Deadline(Protocol):
    def overdue_at(self, gang: Gang) -> float:
        """When room should begin to be held for the gang if it still waits."""
