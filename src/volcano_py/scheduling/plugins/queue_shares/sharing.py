"""What capacity and proportion have in common: order, admission, guarantees and reclaim.

They differ only in what a queue deserves, and in when it counts as within that.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from volcano_py.api.quantity import (
    PODS,
    Resources,
    accelerators,
    add_to,
    excess,
    is_device_class,
    is_model,
)
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.nodes.usable import unusable_free
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.queues.queue import Queue
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.scheduling.framework.base import A, Plugin
from volcano_py.scheduling.framework.hooks import Rank, Verdicts
from volcano_py.scheduling.plugins.queue_shares.common_room import CommonRoom, amount_of
from volcano_py.scheduling.plugins.queue_shares.limits import Limits, Shortage, capability


class Sharing(Plugin[A], ABC):
    """The base of both plugins. Shares are fixed for a session, while usage follows each trial.

    Two queues are compared by their *sides*: each queue with its ancestors, from the bottom up,
    until their branches meet. For research/vision against product/search, the sides are [vision,
    research] and [search, product].
    """

    hierarchical = True
    divides_tenants = False

    def __init__(self, cluster: Cluster, arguments: A, flags: Mapping[str, bool]) -> None:
        super().__init__(cluster, arguments, flags)
        self.nested = flags.get("enableHierarchy", False)
        self.limits = self._limits()
        self.common = CommonRoom(cluster)
        self._usable_limits: Limits | None = None
        self._free_elsewhere: Resources = {}
        """Of the guaranteed resources, at the start of the session."""

    @abstractmethod
    def deserved(self, queue: Queue) -> Mapping[str, float]: ...

    @abstractmethod
    def standing(self, queue: Queue, used: Resources, *, direct: bool) -> tuple[float, ...]:
        """The queue's share, then whatever breaks ties. Lower is served first."""

    @abstractmethod
    def _claims(self, side: Sequence[Queue], request: Resources, *, admitting: bool) -> bool:
        """Whether this side would still be within its share with the request added."""

    @abstractmethod
    def _yields(self, side: Sequence[Queue], freed: Resources) -> bool:
        """Whether this side holds more than its share of something in `freed`."""

    def open_session(self, now: float) -> None:
        if self.limits.revision != self.cluster.queues.revision:
            self.limits = self._limits()
        capacity, models = self.cluster.nodes.capacity, self.cluster.models
        self.limits.resize(capacity | models.capacity() if models.masks else capacity)
        self._usable_limits = None
        self._announce_use_elsewhere()

    def _announce_use_elsewhere(self) -> None:
        """Wake the gangs that a guarantee held back, once its queue uses it on other nodes.

        If a queue fills its own tainted nodes, the common nodes no longer keep its guarantee.
        """
        before = self._free_elsewhere
        free = {name: self.common.free_elsewhere(name) for name in self.limits.guaranteed_names}
        self._free_elsewhere = {name: amount for name, amount in free.items() if amount}
        self.cluster.scheduling_queue.notify_quota(excess(before, self._free_elsewhere))

    def rationed(self) -> Iterable[str]:
        return self._free_elsewhere.keys()

    def _limits(self) -> Limits:
        return Limits(self.cluster.queues, nested=self.nested, tenants=self.divides_tenants)

    def ceiling(self, queue: Queue, resource: str) -> float:
        if self._usable_limits is None:
            self._usable_limits, nodes = self._limits(), self.cluster.nodes
            unusable, amounts = unusable_free(nodes), self.cluster.models.amounts
            total = self.limits.total.items()
            self._usable_limits.resize({n: q - int(amounts(unusable, n).sum()) for n, q in total})
        return self._usable_limits.ceiling(queue, resource)

    def queue_fields(self, queue: Queue) -> set[str]:
        """The fields of the queue's spec that this plugin gives an effect."""
        takes_work = queue.leaf or any(child.namespace for child in queue.children)
        if queue.parent is None or not (self.nested or takes_work):
            return set()
        return {"guarantee", "reclaimable"} | ({"priority"} if queue.leaf else set())

    # Order

    def queue_rank(self, queue: Queue) -> Rank:
        """Orders any two queues that hold work. The GangQueue gets there a branch at a time."""
        return -queue.anchor.priority, *self._ranks(self.limits.path(queue))

    def branch_rank(
        self, queue: Queue, admitting: bool = False, direct: bool = False
    ) -> tuple[float, ...]:
        """Orders the children of one parent; with `direct`, the parent's own work among them."""
        if direct or queue.anchor is queue:
            precedence = 0 if direct or self.nested else -queue.priority
        else:
            precedence = queue.lineage[1].priority - queue.priority
        used = queue.usage(admitting=admitting, direct=direct)
        return precedence, *self.standing(queue, used, direct=direct)

    def _ranks(self, path: Sequence[Queue]) -> list[float]:
        return [part for queue in reversed(path) for part in self.branch_rank(queue)]

    # Admission and placement

    def admits(self, gang: Gang) -> Refusal | bool:
        limits, minimum = self.limits, gang.spec.min_resources.items()
        for queue in limits.path(gang.queue):
            ceilings, committed = limits.ceilings(queue), queue.committed
            for name, needed in minimum:
                left = ceilings[name] - committed.get(name, 0) + queue.beyond_share.get(name, 0)
                if needed > left:
                    growth = limits.with_endless(name).ceiling(queue, name) - ceilings[name]
                    cause = Cause.NODES if needed <= left + growth else Cause.QUOTA
                    detail = "not admitted"
                    return Refusal(cause, detail, queue.scope, name, needed, int(left), (), True)
        return True

    def over_quota(self, gang: Gang, request: Resources, *, borrowing: bool) -> Refusal | None:
        limits, queue = self.limits, gang.queue
        for name, needed in request.items() if limits.guaranteed_names else ():
            if name in limits.guaranteed_names:
                short = self._shortage(queue, name, needed)
                if short is None:
                    continue
                left = max(short.left, 0) + self.common.room_elsewhere(gang, name)
                if needed > left:
                    detail = "the rest is guaranteed to other queues"
                    if needed > left + short.withheld + min(short.left, 0):
                        detail = "other work holds the room, and more is guaranteed to other queues"
                    refusal = Refusal(
                        Cause.QUOTA, detail, queue.scope, name, needed, left, (), True
                    )
                    capped = limits.with_endless(name).short_of(queue, name, needed, 0) is not None
                    return replace(refusal, more_nodes_help=not capped)
        return None

    def _shortage(self, queue: Queue, name: str, needed: int) -> Shortage | None:
        elsewhere = self.common.free_elsewhere(name) - self.common.on_lost_nodes(name)
        return self.limits.short_of(queue, name, needed, elsewhere)

    def filter_by_neighbours(self, pod: Pod) -> Verdicts:
        """Keep a pod off the common nodes if what is free there is guaranteed to other queues.

        `over_quota` has let it pass because other nodes, such as its queue's own, have room.
        """
        if not self.limits.guaranteed_names or not (gang := self.cluster.gangs.of(pod)):
            return ()
        verdicts = []
        for name in sorted(self.limits.guaranteed_names):
            needed = amount_of(pod.shape, name)
            if needed and self.common.free_elsewhere(name):
                short = self._shortage(gang.queue, name, needed)
                barred = self.common.nodes(name) & (short is not None)
                verdicts.append((f"whose {name} is guaranteed to other queues", ~barred))
        return verdicts

    # Reclaim

    def entitled(self, gang: Gang) -> bool:
        """Whether its minimum, on top of all that is admitted already, could be reclaimed."""
        requests = [minimum := gang.spec.min_resources]
        if self.cluster.models.masks and (count := accelerators(minimum)):
            count += accelerators(gang.queue.inqueue)  # Those too may need this model.
            requests += [{model: count} for model in self.cluster.models.masks]
        return any(self._may_claim(gang, request, admitting=True) for request in requests)

    def may_reclaim(self, gang: Gang, request: Resources) -> bool:
        """Whether the gang's queue is entitled to take this much back from someone."""
        return self._may_claim(gang, request, admitting=False)

    def may_have_borrowed(self, queue: Queue, names: Resources) -> bool:
        """False only if it need give up none of these resources, whichever queue asks."""
        path, freed = self.limits.path(queue), _with_other_classes(queue, names)
        return not path or bool(queue.children) or any(self._yields([q], freed) for q in path)

    def may_give_up(
        self,
        victim_queue: Queue,
        freed: Resources,
        preemptor_queue: Queue,
        request: Resources | None = None,
    ) -> bool:
        """Whether the victim's queue, which still holds `freed`, must yield it to the preemptor.

        `request` is what the preemptor has yet to take. Without it, a preemptor is taken to need
        next to nothing, which is enough to list candidates but not to rule out a tug of war.
        """
        if request is None:
            freed = _with_other_classes(victim_queue, freed)
        losing = self._side(victim_queue, preemptor_queue)
        gaining = self._side(preemptor_queue, victim_queue)
        # Who claims a model takes it from whoever is over their share of that model.
        model = next(filter(is_model, freed if request is None else request), None)
        if model and not freed.get(model):
            return False
        judged = {model: freed[model]} if model else freed
        if not losing:
            return bool(gaining) and self._direct_work_yields(
                victim_queue, judged, gaining, request
            )
        if not _reclaimable(losing[0], preemptor_queue) or not self._yields(losing, judged):
            return False
        if not all(queue.keeps_guarantee(freed) for queue in losing):
            return False
        # Direct work in a Queue has no side of its own against the tenants of that Queue.
        return self._prevails(gaining or self.limits.path(preemptor_queue), losing, judged, request)

    def _may_claim(self, gang: Gang, request: Resources, *, admitting: bool) -> bool:
        path = self.limits.path(gang.queue)
        if not path or not request.keys() - {PODS}:
            return False
        # The ancestors may be full of a sibling's borrowed work, which is what will be evicted.
        used = path[0].committed if admitting else path[0].allocated
        ceilings = self.limits.ceilings(path[0])
        for name, needed in request.items():
            if used.get(name, 0) + needed > ceilings[name]:
                return False
        if path[0] is gang.queue.anchor is gang.queue:
            return self._claims(path, request, admitting=admitting)
        held = gang.queue.committed if admitting else gang.queue.allocated
        if any(held.get(n, 0) + q > capability(gang.queue, n) for n, q in request.items()):
            return False
        # Whose share counts depends on the victim: the NamespaceQueue's own against a sibling, that
        # of the namespace against another namespace, and the Queue's against another Queue.
        tenants = sum(queue.anchor is not queue for queue in path)
        starts = {0, max(tenants - 1, 0), tenants}
        return any(self._claims(path[start:], request, admitting=admitting) for start in starts)

    def _side(self, queue: Queue, other: Queue) -> list[Queue]:
        """The queue and those of its ancestors whose shares count against `other`.

        A tenant writes its own NamespaceQueues, so their values never count against another Queue.
        Against another namespace in its Queue, only its topmost NamespaceQueue counts.
        """
        theirs = self.limits.path(other)
        side = [ancestor for ancestor in self.limits.path(queue) if ancestor not in theirs]
        if queue.anchor not in theirs:
            return [ancestor for ancestor in side if ancestor.anchor is ancestor]
        return side if queue.namespace == other.namespace else side[-1:]

    def _prevails(
        self,
        gaining: Sequence[Queue],
        losing: Sequence[Queue],
        freed: Resources,
        request: Resources | None,
    ) -> bool:
        """Whether the preemptor's entitlement holds against this victim."""
        return True

    def _direct_work_yields(
        self, queue: Queue, freed: Resources, gaining: Sequence[Queue], request: Resources | None
    ) -> bool:
        """Whether work that was submitted to a Queue itself must yield to one of its tenants.

        If the Queue deserves 16 GPUs and its NamespaceQueues 12, that work may keep 4.
        """
        if not _reclaimable(queue, queue) or not self._prevails(gaining, (), freed, request):
            return False
        kept = dict(queue.deserved)
        for child in queue.children:
            add_to(kept, child.deserved, 0 if child.fault else -1)
        used = queue.usage(direct=True)
        names = freed.keys() & queue.deserved.keys()
        return any(used.get(name, 0) > kept.get(name, 0) for name in names)


def _with_other_classes(queue: Queue, wanted: Resources) -> Resources:
    """The queue may hold the devices that are wanted under another class."""
    if not any(is_device_class(name) for name in wanted):
        return wanted
    return wanted | {name: 1 for name in queue.allocated if is_device_class(name)}


def _reclaimable(queue: Queue, preemptor: Queue) -> bool:
    """Against other namespaces, `reclaimable: false` holds only if the Queue above says it too."""
    deciding = (queue,) if queue.namespace == preemptor.namespace else (queue, queue.anchor)
    return any(each.spec is None or each.spec.reclaimable for each in deciding)
