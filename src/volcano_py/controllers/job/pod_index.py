"""The pods of all Jobs, and the writes to them that the watch has yet to show."""

import time
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

from volcano_py.api.base import Metadata, OwnerReference, object_key
from volcano_py.api.job import JOB
from volcano_py.api.kinds import Change
from volcano_py.api.pod import POD, PodObject
from volcano_py.controllers.job.observed import JobPod, Slot, member_of
from volcano_py.kube.watches import Watches

# A pod that comes and goes while the watch is broken never shows.
_PATIENCE_SECONDS = 60


def names_a_job(reference: OwnerReference | None) -> bool:
    """batch/v1 has a kind called Job too."""
    return bool(reference and JOB.is_kind_of(reference))


def owning_job(metadata: Metadata) -> OwnerReference | None:
    return metadata.controller if names_a_job(metadata.controller) else None


class _Write(NamedTuple):
    deletion: bool
    deadline: float


class PodIndex:
    """Keyed by the Job's name, so it also holds the pods that a deleted namesake left."""

    def __init__(
        self,
        watches: Watches,
        on_change: Callable[[str], None],
        on_caught_up: Callable[[str], None],
    ) -> None:
        """Both get a Job's key: when a pod changes, and when all of our writes have shown."""
        self._on_change = on_change
        self._on_caught_up = on_caught_up
        self._members: dict[str, dict[str, JobPod]] = {}
        self._job_of: dict[str, str] = {}
        self._departed: dict[str, dict[Slot, JobPod]] = {}
        self._unseen: dict[str, dict[str, _Write]] = {}
        watches.subscribe(POD, self._apply)

    def members(self, job_key: str) -> Collection[JobPod]:
        return self._members.get(job_key, {}).values()

    def departed(self, job_key: str) -> Collection[JobPod]:
        """The last state of pods that are gone: one may end and go between two looks at its Job."""
        return self._departed.get(job_key, {}).values()

    def follow_departures(self, job_key: str, keep: Collection[Slot]) -> None:
        """Forget the departed but for `keep`. A standby never calls this, and so gathers none."""
        departed = self._departed.get(job_key, {})
        self._departed[job_key] = {slot: pod for slot, pod in departed.items() if slot in keep}

    def forget_departures(self, job_key: str) -> None:
        self._departed.pop(job_key, None)

    def stands(self, pod_key: str, uid: str) -> bool:
        """Whether the pod is there and is not being deleted."""
        member = self._members.get(self._job_of.get(pod_key, ""), {}).get(pod_key)
        return member is not None and member.uid == uid and not member.terminating

    def expect(self, job_key: str, pod_key: str, *, deletion: bool = False) -> None:
        """Call before the request, since its watch event may overtake its answer."""
        write = _Write(deletion, time.monotonic() + _PATIENCE_SECONDS)
        self._unseen.setdefault(job_key, {})[pod_key] = write

    def withdraw(self, job_key: str, pod_key: str) -> None:
        """Stop waiting for a write."""
        unseen = self._unseen.get(job_key, {})
        if unseen.pop(pod_key, None) and not unseen:
            del self._unseen[job_key]

    def lags(self, job_key: str) -> bool:
        """Whether a decision now would miss some of our own writes."""
        now = time.monotonic()
        if any(write.deadline > now for write in self._unseen.get(job_key, {}).values()):
            return True
        self._unseen.pop(job_key, None)
        return False

    def _apply(self, change: Change[PodObject]) -> None:
        job_key, new = "", None
        if (pod := change.object) and (owner := owning_job(pod.metadata)):
            job_key = object_key(pod.metadata.namespace, owner.name)
            new = member_of(pod, owner.name, owner.uid)
        if known := self._job_of.get(change.key):
            old = self._members[known][change.key]
            if new and new.uid == old.uid and new.leaving:
                # Timestamps in whole seconds may not show which came first.
                new = replace(new, succeeded_first=old.succeeded or new.succeeded_first)
            if known == job_key and old == new:
                return
            del self._job_of[change.key], self._members[known][change.key]
            if not self._members[known]:
                del self._members[known]
            if known != job_key or new is None:
                if known in self._departed:
                    self._departed[known][old.slot] = old
                self._changed(known, change.key, leaving=True)
        if new:
            self._job_of[change.key] = job_key
            self._departed.get(job_key, {}).pop(new.slot, None)
            self._members.setdefault(job_key, {})[change.key] = new
            self._changed(job_key, change.key, leaving=new.terminating)

    def _changed(self, job_key: str, pod_key: str, *, leaving: bool) -> None:
        write = self._unseen.get(job_key, {}).get(pod_key)
        if write and (leaving or not write.deletion):
            self.withdraw(job_key, pod_key)
            if job_key not in self._unseen:
                self._on_caught_up(job_key)
        self._on_change(job_key)
