"""All gangs, kept in step with the PodGroups, workloads and classes that define them."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

from volcano_py.api import keys
from volcano_py.api.base import Object, split_key
from volcano_py.api.builtin import PRIORITY_CLASS, WORKLOADS, PriorityClass, Workload
from volcano_py.api.kinds import Change, Kind
from volcano_py.api.podgroup import POD_GROUP, PodGroup
from volcano_py.api.quantity import raise_to
from volcano_py.api.queue import DEFAULT_QUEUE
from volcano_py.api.resource_quota import RESOURCE_QUOTA, ResourceQuota
from volcano_py.cluster.gangs.admission import Lapse
from volcano_py.cluster.gangs.collected import count_collected, restore_successes
from volcano_py.cluster.gangs.gang import Gang, GangSpec, GroupObject
from volcano_py.cluster.gangs.priorities import Priorities
from volcano_py.cluster.gangs.repair_limit import RepairLimit, estimate_limit
from volcano_py.cluster.gangs.sources import OTHER_APIS
from volcano_py.cluster.gangs.sources.automatic import Automatic
from volcano_py.cluster.gangs.sources.base import GroupSource
from volcano_py.cluster.gangs.sources.volcano import Volcano
from volcano_py.cluster.gangs.unused_minimums import UnusedMinimums
from volcano_py.cluster.pending.hints import ClusterEvent
from volcano_py.cluster.pending.queue import SchedulingQueue
from volcano_py.cluster.pods.pod import DEMANDING, Pod
from volcano_py.cluster.queues.queue import Queue
from volcano_py.cluster.queues.queues import Queues
from volcano_py.cluster.queues.shared_cost import least_total
from volcano_py.cluster.scope.gang_ownership import GangOwnership

_UNSETTLED = GangSpec(DEFAULT_QUEUE, missing="its definition")


class Gangs:
    """All gangs. A change only touches a gang, and `settle` then works out what follows from it."""

    def __init__(
        self,
        queues: Queues,
        waiting: SchedulingQueue,
        namespaces: Mapping[str, Object],
        ownership: GangOwnership,
    ) -> None:
        self.by_key: dict[str, Gang] = {}
        self.priorities = Priorities(queues.resource_quotas)
        self.automatic = Automatic(self.by_key, namespaces, self.priorities)
        self.other_apis = {
            api.kind: api(self.automatic.implied, self.priorities) for api in OTHER_APIS
        }
        self._declaring: list[GroupSource] = [Volcano(self.priorities), *self.other_apis.values()]
        self.unused_minimums = UnusedMinimums(waiting)
        self.unreported: dict[Gang, None] = {}
        """Gangs whose status may have changed. Whoever publishes status empties it."""
        self.followers: dict[type, Callable[[Gang], None]] = {}
        """Each is told of every gang that changes. One per class, so a reload leaks none."""
        self.deciding = False
        """Whether admission is ours yet. Until then, a PodGroup's status is taken at its word."""
        self.handlers: dict[Kind[Any], Callable[[Change[Any]], None]] = {
            POD_GROUP: self._put_group,
            **dict.fromkeys(self.other_apis, self._put_other_group),
            PRIORITY_CLASS: self._put_priority_class,
            RESOURCE_QUOTA: self._put_resource_quota,
            **dict.fromkeys(WORKLOADS, self._put_workload),
        }
        self._queues = queues
        self._namespaces = namespaces
        self._queue_from_namespace = False
        self._ownership = ownership
        self._waiting = waiting
        self._unsettled: dict[Gang, None] = {}
        self._no_queue = Queue("")
        self._no_queue.lineage = ()

    def __iter__(self) -> Iterator[Gang]:
        return iter(self.by_key.values())

    def __contains__(self, gang: Gang) -> bool:
        """False once the gang has gone, even if a new one has its key."""
        return self.by_key.get(gang.key) is gang

    def of(self, pod: Pod) -> Gang | None:
        return self.by_key[pod.member.gang_key] if pod.member else None

    def touch(self, key: str) -> Gang:
        """Give the gang under this key, new if need be, and have `settle` look at it."""
        gang = self.by_key.get(key)
        if gang is None:
            gang = self.by_key[key] = Gang(key, _UNSETTLED, self._no_queue)
        self._unsettled[gang] = None
        return gang

    @property
    def unsettled(self) -> bool:
        return bool(self._unsettled)

    def is_touched(self, gang: Gang) -> bool:
        """Whether the gang has changed since it was last settled."""
        return gang in self._unsettled

    def touch_all(self, where: Callable[[Gang], bool]) -> None:
        self._unsettled |= dict.fromkeys(filter(where, self))

    def set_queue_from_namespace(self, enabled: bool) -> None:
        """Whether a Namespace's annotation takes the PodGroups that would go to `default`."""
        if enabled != self._queue_from_namespace:
            self._queue_from_namespace = enabled
            self.touch_all(lambda gang: True)
            for gang in () if self.deciding else self:
                gang.placed_in = None  # It was only assumed, before the config was known.

    def settle(self, now: float, at_most: int | None = None) -> list[Gang]:
        """Work out what follows from the changes to each touched gang, and give those gangs."""
        for gang in list(islice(self._unsettled, at_most)):
            self.automatic.revisions.note_adoption(gang)
            self._touch_other_revisions(gang.key)
        touched = list(islice(self._unsettled, at_most))
        self._unsettled = dict.fromkeys(islice(self._unsettled, len(touched), None))
        limited = self._ownership.limited
        for gang in touched:
            unread = gang.spec.missing or not gang.ours
            self._respecify(gang)
            if limited:
                self._assign(gang)
            if unread:
                other = gang.other_group
                stated = self.other_apis[other.kind].succeeded(other.object) if other else 0
                restore_successes(gang, stated)
            owner = self.automatic.owners.get(gang.key)
            count_collected(gang, owner.succeeded if owner else 0)
            if gang.active:
                gang.admission.admit()
            self._account(gang, now)
            waits = gang.pending or (gang.group and (gang.inqueue or not gang.admitted))
            if waits and gang.ours:
                self._waiting.wake(gang)
            else:
                gang.refusal = gang.gates_refusal()
                self._waiting.forget(gang)
            if not (gang.pods or gang.definition):
                del self.by_key[gang.key]
                self._queues.leave(gang.queue)
                self.unreported.pop(gang, None)
        return touched

    def admit(self, gang: Gang, now: float) -> None:
        gang.admission.admit()
        gang.refusal = None
        self.account(gang, now)

    def release_quota(self, gang: Gang, why: Lapse, now: float) -> None:
        """Open to others the quota that is set aside for an admitted gang."""
        gang.admission.release_quota(why)
        self.account(gang, now)

    def account(self, gang: Gang, now: float) -> None:
        """Call after a gang's admission or the states of its pods have changed."""
        self._account(gang, now)
        self._touch_other_revisions(gang.key)

    def _touch_other_revisions(self, key: str) -> None:
        """Their minimums depend on how many pods this gang runs."""
        if self.automatic.revisions:
            self._unsettled |= dict.fromkeys(self.automatic.other_revisions(key))

    def _account(self, gang: Gang, now: float) -> None:
        gated = gang.gated
        gang.admission.update(gang.spec.min_resources, now, running=gang.active > 0, gated=gated)
        if gated and gang.admitted and not gang.pending:
            gang.refusal = gang.gates_refusal()
        if gang.active and not gang.spec.missing:
            gang.placed_in = gang.spec.queue
        if not gang.active:
            gang.met_minimum, gang.placed_in = 0, None
        elif gang.ready:
            gang.met_minimum = gang.spec.min_member
        elif not gang.met_minimum and _marked_running_by_others(gang):
            gang.met_minimum = gang.started
        gang.repair_limit = self._repair_limit(gang, now)
        gang.note_progress()
        if gang.broken and gang.broken_since is None:
            gang.broken_since = now
        self._waiting.notify_quota(gang.recommit(), gang.queue)
        self.unused_minimums.note(gang, now)
        self.note(gang)

    def _repair_limit(self, gang: Gang, now: float) -> RepairLimit | None:
        if not gang.active:
            return None
        if gang.ready and not (gang.spec.subgroups and gang.subgroups.incomplete):
            return RepairLimit(dict(gang.allocated))
        if limit := gang.repair_limit:
            return limit._replace(short_since=now) if limit.short_since is None else limit
        reported = gang.group is not None and gang.group.status.phase in ("Running", "Unknown")
        interrupted = not (self.deciding or reported)
        amounts = estimate_limit(gang.pods.values(), gang.spec.min_member, interrupted=interrupted)
        return RepairLimit(amounts, now)

    def note(self, gang: Gang) -> None:
        """Tell those who keep track that something about the gang has changed."""
        self.unreported[gang] = None
        for follower in self.followers.values():
            follower(gang)

    def _assign(self, gang: Gang) -> None:
        """Decide whether the gang is ours. If not, or only now, take its state from its status."""
        was_ours, gang.ours = gang.ours, self._ownership.covers(gang)
        if not (was_ours and gang.ours):
            status = gang.group.status if gang.group and not gang.spec.missing else None
            admitted = status is not None and status.phase == "Inqueue"
            gang.admission.take_over(admitted=admitted, ours=gang.ours)
            gang.met_minimum = status.started_min_member if status else gang.met_minimum
            gang.broken_since = None

    def _respecify(self, gang: Gang) -> None:
        old, gang.spec = gang.spec, self._spec_of(gang)
        if gang.active and gang.placed_in is None:
            gang.placed_in = _queue_at_bind(gang)
        if gang.active and gang.placed_in is not None and gang.placed_in != gang.spec.queue:
            gang.spec = gang.spec._replace(queue=gang.placed_in)
        if gang.with_costs:
            costs = ((p.shape.request, p.costs) for p in gang.pods.values() if p.state in DEMANDING)
            least = least_total(gang.key, costs, gang.spec.min_member)
            raise_to(least, gang.spec.min_resources)
            gang.spec = gang.spec._replace(min_resources=least)
        if old is _UNSETTLED or gang.spec.queue != old.queue:
            left = gang.queue
            gang.move_to(self._queues.join(gang.namespace, gang.spec.queue))
            if left is not self._no_queue:
                if self.deciding:
                    gang.admission.revoke()  # The new queue has yet to admit it.
                self._queues.leave(left)
                self._waiting.notify_quota(gang.inqueue, left)
                self._waiting.notify_quota(gang.committed, left)
                if gang.pods:  # Not so for the empty gang that a lone pod leaves behind.
                    self._waiting.notify(ClusterEvent.QUOTA)
        if gang.spec != old:
            self._waiting.victim_changes.note(gang.spec.min_resources)
            self._waiting.victim_changes.note_gang(gang)
            # Its pods may now be victims.
            for pod in gang.pods.values() if gang.active and old is not _UNSETTLED else ():
                self._waiting.victim_changes.note(pod.shape.request, pod.node)
        if gang.spec.missing:
            gang.admission.revoke()

    def _spec_of(self, gang: Gang) -> GangSpec:
        declared = (source.spec_of(gang) for source in self._declaring if gang.definition)
        spec = next(filter(None, declared), None) or self.automatic.spec_of(gang)
        # The API server fills in `default`, so a PodGroup that names no queue looks the same.
        declared_default = spec.queue == DEFAULT_QUEUE and gang.group and not spec.automatic
        if self._queue_from_namespace and declared_default:
            namespace = self._namespaces.get(gang.namespace)
            named = namespace.metadata.annotations.get(keys.QUEUE_NAME) if namespace else None
            spec = spec._replace(queue=named or DEFAULT_QUEUE)
        owner = self.automatic.owners.get(gang.key)
        return spec._replace(min_resources={}, ended=True) if owner and owner.ended else spec

    def _put_group(self, change: Change[PodGroup]) -> None:
        old = self.by_key[change.key].group if change.key in self.by_key else None
        new = change.object
        same = bool(old and new and old.metadata.uid == new.metadata.uid)
        echo = same and old and new and _definition(old) == _definition(new)
        if echo and self.by_key[change.key].ours and not self._ownership.beside_instances:
            gang = self.by_key[change.key]  # Most often the echo of our own status.
        else:
            gang = self.touch(change.key)
            if not same and not gang.spec.automatic:
                gang.admission.start_over(keep_grant=self.deciding)
            if not same and old:
                gang.successes = None  # They belong to the run that ended with that PodGroup.
            if not same and new:
                if not self.deciding and new.status.phase != "Pending":
                    gang.admission.admit()
                gang.met_minimum = gang.met_minimum or new.status.started_min_member
        if same and old and new and not self.deciding:
            self._follow_phase(gang, old, new)
        gang.group = new
        self.unreported[gang] = None

    def _follow_phase(self, gang: Gang, old: PodGroup, new: PodGroup) -> None:
        """A cache that only watches, as the dashboard's does, learns of admission this way."""
        admitted = new.status.phase != "Pending"
        if admitted != (old.status.phase != "Pending"):
            gang.admission.take_over(admitted=admitted, ours=gang.ours)
            self.touch(gang.key)

    def _put_other_group(self, change: Change[Object]) -> None:
        gang, new = self.touch(change.key), change.object
        old = gang.other_group
        if old and old.kind is not change.kind and new is None:
            return  # A namesake of another API defines the gang.
        if old and not (new and new.metadata.uid == old.object.metadata.uid):
            gang.successes = None
        gang.other_group = GroupObject(change.kind, new) if new else None

    def _put_resource_quota(self, change: Change[ResourceQuota]) -> None:
        quotas, namespace = self._queues.resource_quotas, split_key(change.key)[0]
        before = quotas.priority_scopes(namespace)
        quotas.put(change)
        if quotas.priority_scopes(namespace) != before:
            self.touch_all(lambda gang: gang.namespace == namespace)

    def _put_priority_class(self, change: Change[PriorityClass]) -> None:
        self.priorities.put(change)
        self.touch_all(lambda gang: not gang.spec.automatic)

    def _put_workload(self, change: Change[Workload]) -> None:
        self._unsettled |= dict.fromkeys(self.automatic.put_workload(change))


def _queue_at_bind(gang: Gang) -> str | None:
    """What its pods record. Its PodGroup may have been edited or deleted since."""
    pods = [pod for pod in gang.active_pods() if keys.PLACED_IN in pod.annotations]
    oldest = min(pods, key=lambda pod: (pod.created, pod.key), default=None)
    return oldest.annotations[keys.PLACED_IN] if oldest else None


def _marked_running_by_others(gang: Gang) -> bool:
    """Whether Volcano or a client marked it Running, and so did not record the minimum it met."""
    status = gang.group.status if gang.group else None
    return status is not None and status.phase == "Running" and not status.started_min_member


def _definition(group: PodGroup) -> tuple[object, ...]:
    metadata, completed = group.metadata, group.status.phase == "Completed"
    return group.spec, metadata.annotations, metadata.owner_references, completed
