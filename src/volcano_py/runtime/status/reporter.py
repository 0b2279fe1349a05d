"""Publishes what the cache knows about gangs: PodGroups, pod conditions and Events."""

import heapq
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary

from volcano_py import metrics
from volcano_py.api.base import Json
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP, PodGroup, PodGroupSpec, PodGroupStatus
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.faults import Fault, identity_of
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.gangs.sources.base import oldest_pod
from volcano_py.cluster.holds import Hold, Purpose
from volcano_py.cluster.pods.pod import ACTIVE, Pod
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.kube.client import STRATEGIC_PATCH
from volcano_py.kube.context import Context
from volcano_py.kube.involved import InvolvedObject
from volcano_py.runtime.status import fields as status

# Most refusals pass as the gang's other pods arrive, and are not worth a write.
_EXPLAIN_AFTER_SECONDS = 1.0
_ASSEMBLY_SECONDS = 3.0
_RENUMBER_AFTER_SECONDS = 30.0
_RESTORE_AFTER_SECONDS = 60.0
_REMOVABLE = ("expectedStartTime", "expectedStartLearned", "learnedRunTime")
"""Fields of the status that are sent as null while they are unset, which removes them."""
_NUMBER = re.compile(r"\d+[A-Za-z]{0,2}")


@dataclass(slots=True)
class _Told:
    """What has been sent for a gang, which the watch may not show yet."""

    status: tuple[str, PodGroupStatus] | None = None
    """With the version of the object that it was worked out from."""
    explained_at: float = 0.0
    conditions: dict[str, tuple[str, str]] = field(default_factory=dict)
    annotated: set[str] = field(default_factory=set)
    restored: tuple[PodGroupSpec, float] | None = None
    """The spec for which our own fields of the status were last put back, and when that lapses."""

    def may_restore(self, spec: PodGroupSpec, now: float) -> bool:
        """A Go client's update drops the fields of the status that Volcano does not have.

        mpi-operator updates a group that names no queue whenever it changes. If we put those
        fields back every time, the two of us would write for as long as the job runs.
        """
        if self.restored and self.restored[0] == spec and now < self.restored[1]:
            return False
        self.restored = spec, now + _RESTORE_AFTER_SECONDS
        return True


@contextmanager
def _writing(cluster: Cluster, gang: Gang) -> Iterator[None]:
    """An error ends the writes about this gang, and those about the others go on."""
    try:
        yield
    except Exception as error:
        cluster.faults.unreported.append(Fault("write", identity_of(gang), error))


class Reporter:
    """Writes a gang's status when it changes, and why the gang waits once that has lasted."""

    def __init__(self, context: Context) -> None:
        self._client = context.client
        self._lane = context.writer.status
        self._events = context.events
        self._told: WeakKeyDictionary[Gang, _Told] = WeakKeyDictionary()
        self._due: dict[str, float] = {}
        self._due_order: list[tuple[float, str]] = []

    def report(self, cluster: Cluster, now: float) -> Iterator[None]:
        """Queue the writes for whatever has changed, yielding after each gang."""
        gangs, cluster.gangs.unreported = cluster.gangs.unreported, {}
        for gang in (
            filter(cluster.ownership.reports_on, gangs) if cluster.ownership.limited else gangs
        ):
            if gang.refusal:
                assembling = gang.refusal.cause in (Cause.MEMBERS, Cause.ROLE_MEMBERS)
                delay = _ASSEMBLY_SECONDS if assembling else _EXPLAIN_AFTER_SECONDS
                self._explain_at(gang.key, now + delay)
            with _writing(cluster, gang):
                if gang.pending and not cluster.holds.of(gang, Purpose.NOMINATION):
                    self._withdraw_nominations(gang)
                self._report_group(cluster, gang, None, now)
            yield
        while self._due_order and self._due_order[0][0] <= now:
            time, key = heapq.heappop(self._due_order)
            if self._due.get(key) == time:
                del self._due[key]
                if (waiting := cluster.gangs.by_key.get(key)) and waiting.refusal:
                    with _writing(cluster, waiting):
                        self._explain(cluster, waiting, waiting.refusal, now)
                    yield

    def _withdraw_nominations(self, gang: Gang) -> None:
        """Autoscalers pass over a nominated pod, so a plan that has lapsed must not show."""
        for pod in gang.pending.values():
            if pod.nominated:
                version = {"resourceVersion": pod.version}
                patch = {"metadata": version, "status": {"nominatedNodeName": None}}
                write = partial(self._client.patch, POD.path_of(pod.key, "status"), patch)
                self._lane.submit(("nomination", pod.uid), write)

    def _explain_at(self, key: str, time: float) -> None:
        if time < self._due.get(key, float("inf")):
            self._due[key] = time
            heapq.heappush(self._due_order, (time, key))

    def _told_of(self, gang: Gang) -> _Told:
        return self._told.get(gang) or self._told.setdefault(gang, _Told())

    def _explain(self, cluster: Cluster, gang: Gang, refusal: Refusal, now: float) -> None:
        told = self._told_of(gang)
        renumber_at = told.explained_at + _RENUMBER_AFTER_SECONDS

        def worth_saying(old: str, new: str) -> bool:
            """In a busy cluster the numbers in a reason change all the time."""
            if old != new and now < renumber_at and _NUMBER.sub("", old) == _NUMBER.sub("", new):
                self._explain_at(gang.key, renumber_at)
                return False
            if old != new:
                told.explained_at = now
            return old != new

        sent, told.conditions = told.conditions, {}
        for pod in gang.pending.values():
            seen = f"{pod.condition.reason}: {pod.condition.message}" if pod.condition else ""
            version, text = sent.get(pod.uid, ("", ""))
            if version == pod.version:
                seen, told.conditions[pod.uid] = text, (version, text)
            if not pod.refusal:
                continue
            text = f"{status.pod_reason(pod, pod.refusal)}: {pod.refusal}"
            if worth_saying(seen, text):
                told.conditions[pod.uid] = (pod.version, text)
                self._write_condition(pod, pod.refusal, now)
        if gang.group:
            shown = next(
                (c for c in gang.group.status.conditions if c.type == "Unschedulable"), None
            )
            message = status.group_message(gang, refusal)
            if worth_saying(shown.message if shown else "", message):
                self._report_group(cluster, gang, refusal, now)

    def _write_condition(self, pod: Pod, refusal: Refusal, now: float) -> None:
        condition = status.pod_condition(pod, refusal, now)
        # The version keeps a late write from marking a pod unscheduled after it was bound.
        patch = {
            "metadata": {"resourceVersion": pod.version},
            "status": {"conditions": [condition.wire()]},
        }
        write = partial(self._client.patch, POD.path_of(pod.key, "status"), patch, STRATEGIC_PATCH)
        self._lane.submit(("condition", pod.uid), write)
        self._events.warning(
            InvolvedObject(POD, pod.key, pod.uid), "FailedScheduling", condition.message
        )
        if refusal.cause is not Cause.ERROR:
            metrics.SCHEDULE_ATTEMPTS.labels("unschedulable").inc()

    def _report_group(
        self, cluster: Cluster, gang: Gang, refusal: Refusal | None, now: float
    ) -> None:
        if gang.spec.automatic and not gang.spec.missing:
            self._maintain_automatic(cluster, gang)
        if gang.group:
            self._write_status(gang, gang.group, refusal, cluster.holds.by_gang.get(gang), now)
        elif (other := gang.other_group) and gang.pods:
            source = cluster.gangs.other_apis[other.kind]
            if wanted := source.status_patch(gang, other.object, refusal, now):
                self._patch(other.kind.path_of(gang.key, "status"), {"status": wanted})

    def _write_status(
        self, gang: Gang, group: PodGroup, refusal: Refusal | None, hold: Hold | None, now: float
    ) -> None:
        told, version = self._told_of(gang), group.metadata.resource_version
        old = told.status[1] if told.status and told.status[0] == version else group.status
        if old.attempts is not None:  # Accounting writes them, and our patch leaves them alone.
            old = old.model_copy(update={"attempts": None})
        # An echo of an earlier write must not undo a later one that is still on its way.
        latest = told.status[1] if told.status else old
        new = status.group_status(gang, refusal, latest, now, hold)
        if new == old == latest:
            return
        only_stripped = new == latest and status.same_to_volcano(old, new)
        if only_stripped and not told.may_restore(group.spec, now):
            return
        told.status = (version, new)
        fields = new.model_dump(mode="json", by_alias=True, exclude_none=True)
        fields = dict.fromkeys(_REMOVABLE) | fields
        patch = {"metadata": {"uid": group.metadata.uid}, "status": fields}
        self._patch(POD_GROUP.path_of(gang.key), patch)
        subject = InvolvedObject(POD_GROUP, gang.key, group.metadata.uid)
        for condition in new.conditions:
            if condition.status != "True" or condition in latest.conditions:
                continue
            if condition.type == "Scheduled":
                self._events.normal(subject, "Scheduled", "pod group is ready")
            else:
                record = self._events.warning if gang.admitted else self._events.normal
                record(subject, "Unschedulable", condition.message)

    def _maintain_automatic(self, cluster: Cluster, gang: Gang) -> None:
        group, owner = gang.group, cluster.gangs.automatic.owners.get(gang.key)
        path = POD_GROUP.path_of(gang.key) if group else ""
        if owner and owner.scaled_to_zero:
            if group and not gang.pods:
                self._lane.submit(path, partial(self._client.delete, path, group.metadata.uid))
            return
        pod = oldest_pod(gang)
        if pod is None or pod.member is None or pod.member.controller is None:
            return
        if group is None and (gang.pending or gang.active or gang.gated):
            body = status.automatic_group(gang, pod.member)
            self._lane.submit(("create", gang.key), partial(self._client.create, POD_GROUP, body))
        elif group and (group.spec.min_member, group.spec.queue) != (
            gang.spec.min_member,
            gang.spec.queue,
        ):
            spec = status.automatic_group(gang, pod.member)["spec"]
            self._lane.submit(("spec", path), partial(self._client.patch, path, {"spec": spec}))
        told = self._told_of(gang)
        # Only once placed, since the write would make the one for the pod's condition stale.
        unnamed = {
            p.uid: p.key for p in gang.pods.values() if not p.annotated and p.state in ACTIVE
        }
        for uid in unnamed.keys() - told.annotated:
            self._patch(POD.path_of(unnamed[uid]), status.group_annotation(gang, uid))
        told.annotated = set(unnamed)

    def _patch(self, path: str, patch: Json) -> None:
        self._lane.submit(path, partial(self._client.patch, path, patch))
