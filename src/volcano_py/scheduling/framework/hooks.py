"""The points at which a plugin can take part, in the order in which a gang meets them.

A plugin implements only the ones that it needs. Hooks run on trial states too, so they must not
change the cache, read a clock or do I/O. The two hooks that drive a whole session are in
`scheduling/session.py`.
"""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

from volcano_py.api.quantity import Resources
from volcano_py.cluster.arrays import Counts, Mask, Rows, Scores
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.queues.queue import Queue
from volcano_py.cluster.refusal import Refusal

Rank: TypeAlias = float | tuple[float, ...]
"""Lower goes first. A tie passes the question to the next plugin in the config."""
Verdicts: TypeAlias = Iterable[tuple[str, Mask]]
"""For each rule, how to describe a node that fails it, and the nodes that pass."""
Post: TypeAlias = Callable[[Callable[[], None]], None]
"""Has a function called between two sessions."""

# What a plugin tells work apart by


@runtime_checkable
class PodTraits(Protocol):
    def pod_traits(self, gang: Gang, pod: Pod) -> Hashable | None:
        """All that the plugin's filters and scores read of a pod, beyond its request.

        It becomes part of the pod's shape. None says that the plugin has no view on this pod.
        `filter_pod` and `score_pod` are slow, so they are not asked about such a pod, nor about one
        whose traits have the attribute `per_pod` set to False.
        """


@runtime_checkable
class GangTraits(Protocol):
    def gang_traits(self, gang: Gang) -> Hashable:
        """All that the plugin reads of a gang beyond its queue, namespace, priority and size.

        Waiting gangs with equal traits are tried as one, oldest first.
        """


# Order


@runtime_checkable
class QueueOrder(Protocol):
    def queue_rank(self, queue: Queue) -> Rank:
        """Asked again after each of the queue's gangs is served."""


@runtime_checkable
class GangOrder(Protocol):
    def gang_rank(self, gang: Gang) -> Rank:
        """Orders the gangs of one queue. Asked again after the gang is served."""


@runtime_checkable
class NamespaceOrder(GangOrder, Protocol):
    """A gang order under which serving one gang changes the rank of its whole namespace."""

    def ranks_namespaces_in(self, queue: Queue) -> bool: ...

    def gang_served(self) -> None: ...


@runtime_checkable
class PodOrder(Protocol):
    def pod_rank(self, pod: Pod) -> Rank:
        """Orders the pending pods of one gang."""


# Admission and quota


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
class QueueShares(Protocol):
    """Divides the cluster among the queues. A config lists at most one such plugin."""

    nested: bool
    """Whether shares follow the tree of queues, or all leaves stand side by side."""
    divides_tenants: bool
    """Whether, if nested, each NamespaceQueue has a share of its own."""

    def deserved(self, queue: Queue) -> Mapping[str, float]: ...

    def ceiling(self, queue: Queue, resource: str) -> float:
        """The most that the queue could hold if no other queue ran anything."""

    def branch_rank(self, queue: Queue, admitting: bool, direct: bool) -> Rank:
        """Orders the children of one parent; with `direct`, the parent's own work among them."""

    def entitled(self, gang: Gang) -> bool:
        """Whether its minimum, on top of all that is admitted already, could be reclaimed."""

    def may_reclaim(self, gang: Gang, request: Resources) -> bool:
        """Whether the gang's queue is entitled to take this much back from someone."""

    def may_have_borrowed(self, queue: Queue, names: Resources) -> bool:
        """False only if it need give up none of these resources, whichever queue asks."""

    def may_give_up(
        self,
        victim_queue: Queue,
        freed: Resources,
        preemptor_queue: Queue,
        request: Resources | None = None,
    ) -> bool:
        """Whether the victim's queue, which still holds `freed`, must yield it to the other."""


# Placement


@runtime_checkable
class NodeFilter(Protocol):
    def filter_nodes(self, shape: Shape) -> Verdicts:
        """Cached until a node's description changes, so it must not depend on placed pods."""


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
class RoomScore(Protocol):
    def score_room(self, shape: Shape, rows: Rows, before: Counts, after: Counts) -> Scores:
        """Score some rows by what is free there, by resource, without the pod and with it."""


@runtime_checkable
class RoomScoreByAmounts(RoomScore, Protocol):
    def goes_by_amounts(self) -> bool:
        """Whether nodes of equal size and equal free room now score alike."""


@runtime_checkable
class PodFilter(Protocol):
    def filter_pod(self, pod: Pod) -> Verdicts:
        """Never cached, so it may depend on placed pods."""


@runtime_checkable
class PodScore(Protocol):
    def score_pod(self, pod: Pod, scores: Scores) -> Scores | None:
        """What to add to `scores`, where -inf marks a node that is ruled out. As `filter_pod`."""


@runtime_checkable
class PlacementEvents(Protocol):
    """For keeping counts that `filter_pod`, `score_pod` and `over_quota` read."""

    def on_place(self, gang: Gang, pod: Pod) -> None:
        """One of our pods is on `pod.node`, perhaps only in a trial."""

    def on_unplace(self, gang: Gang, pod: Pod) -> None:
        """It is there no longer."""


@runtime_checkable
class NeighbourFilter(Protocol):
    """A built-in `filter_pod`, for rules whose queueing hints the core knows, such as affinity."""

    def filter_by_neighbours(self, pod: Pod) -> Verdicts:
        """Asked for every pod: yield nothing, quickly, when there is nothing to say."""


@runtime_checkable
class KeepsPodsApart(NeighbourFilter, Protocol):
    """Says which rules it enforces, so that a gang that needs too many nodes is refused early."""

    def enforces_anti_affinity(self) -> bool: ...

    def enforces_host_ports(self) -> bool: ...


@runtime_checkable
class NeighbourScore(Protocol):
    def score_by_neighbours(self, pod: Pod, scores: Scores) -> Scores | None:
        """As `score_pod`, but asked for every pod: return None, quickly, if there is no score."""


@runtime_checkable
class DomainScore(Protocol):
    def score_domains(self, request: Resources) -> Scores | None:
        """Score every domain of the tree for pods that ask this much in all. Higher is better."""


@runtime_checkable
class DomainLimit(Protocol):
    def most_eviction_domains(self) -> int:
        """How many domains of the network an eviction plan may compare."""


# Eviction and waiting


@runtime_checkable
class Starving(Protocol):
    def starving(self, gang: Gang) -> bool:
        """Whether the gang may preempt for its pending pods. Every plugin must agree."""


@runtime_checkable
class Protection(Protocol):
    def protects(self, pod: Pod) -> bool:
        """True is a veto on evicting the pod, from any tier. Asked in each session that evicts."""


@runtime_checkable
class TimedProtection(Protocol):
    def protected_until(self, gang: Gang, pod: Pod) -> float:
        """A veto that ends at a known time, or never. Cached until the gang changes, so cheaper."""


@runtime_checkable
class Budget(Protocol):
    def may_disrupt(self, pods: Collection[Pod], earlier: Collection[Pod]) -> bool:
        """Whether these pods of one gang may go too, after the `earlier` victims of one plan."""


class Revocation(NamedTuple):
    """Running pods that must leave. Of those that nothing protects, the first `at_most` go."""

    pods: Iterable[Pod]
    why: str
    at_most: float = math.inf


@runtime_checkable
class Revoker(Protocol):
    def revocations(self, now: float) -> Iterable[Revocation]:
        """Asked in every session, whichever actions are listed, so mostly give nothing, quickly."""


@runtime_checkable
class Deadline(Protocol):
    def overdue_at(self, gang: Gang) -> float:
        """When room should begin to be held for the gang if it still waits."""


# Between sessions


@runtime_checkable
class Expiry(Protocol):
    def expires_at(self, now: float) -> float:
        """When the plugin's answers next change by time alone. All caches are dropped then."""


@runtime_checkable
class Feed(Protocol):
    async def feed(self, post: Post) -> None:
        """Runs in the background while this scheduler leads, and may do I/O.

        It must change the plugin only in functions that it hands to `post`.
        """


FLAG_OF: Mapping[type, str] = {
    QueueOrder: "enableQueueOrder",
    GangOrder: "enableJobOrder",
    PodOrder: "enableTaskOrder",
    Admission: "enableJobEnqueued",
    Quota: "enabledAllocatable",
    Starving: "enableJobStarving",
    **dict.fromkeys((NodeFilter, PodFilter, NeighbourFilter), "enablePredicate"),
    **dict.fromkeys((NodeScore, LoadScore, RoomScore, PodScore, NeighbourScore), "enableNodeOrder"),
    KeepsPodsApart: "enablePredicate",
    DomainScore: "enabledHyperNodeOrder",
    Revoker: "enabledVictim",
}
"""The key beside a plugin's name in the config that turns each hook off."""
