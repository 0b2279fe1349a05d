"""Those who use the cluster: they submit work, clear it away when it is done, and make disks."""

import contextlib
import itertools
import time
from collections import Counter

from tests import storage_manifests
from tests.e2e.harness import ApiError
from tests.soak import work, world
from tests.soak.checker.history import key_of
from tests.soak.checker.picture import STALE_SECONDS
from tests.soak.faults import ensure
from volcano_py.api.storage import SELECTED_NODE

_MOST_AT_ONCE = 16
_KINDS = ("Pod", "BatchJob", "Job", "CronJob", "JobFlow")
_LONG_AGO = {"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}}


class Users:
    def __init__(self, cluster, recorder, namespaces, random, kinds):
        self.kinds = kinds
        self.open = {}
        """The work that is not done, by the checker's kind and key."""
        self.counts = Counter()
        self.arriving = False
        self.progressed_at = time.time()
        self._cluster = cluster
        self._recorder = recorder
        self._seen = set()
        self._arrivals = self._generate(namespaces, random)
        self._next = next(self._arrivals)
        self._budget_is_tried = False
        self._unspent_at = time.time()

    def submit(self):
        """Work that is refused, as when the webhook is down or its queue is gone, comes again."""
        if self._next is None and self.arriving and len(self.open) < _MOST_AT_ONCE:
            self._next = next(self._arrivals)
        if manifest := self._next:
            try:
                self._cluster.create(manifest)
            except ApiError as error:
                if error.status != 409:
                    self.counts["submissions refused"] += 1
                    return
            kind = "BatchJob" if manifest["apiVersion"] == "batch/v1" else manifest["kind"]
            if kind == "CronJob":
                namespace, name = key_of(manifest).split("/")
                self._cluster.patch("cronvj", name, _LONG_AGO, namespace, subresource="status")
            self.open[kind, key_of(manifest)] = manifest
            self._next = None

    def try_spent_budget(self):
        """A budget holds work back only once every watch has shown that it is spent."""
        queue = self._recorder.live("Queue").get(world.SPENT_QUEUE, {})
        states = [budget["state"] for budget in queue.get("status", {}).get("budgets", ())]
        if "Spent" not in states:
            self._unspent_at = time.time()
        is_known = time.time() > self._unspent_at + STALE_SECONDS
        if is_known and self.arriving and not self._budget_is_tried:
            for manifest in work.beyond_its_budget():
                ensure(self._cluster, manifest)
            self._budget_is_tried = True

    @property
    def done(self):
        return not self.open and self._next is None

    def clear_away(self):
        live = {kind: self._recorder.live(kind) for kind in _KINDS}
        for (kind, key), manifest in self.open.copy().items():
            if seen := live[kind].get(key):
                self._seen.add(key)
                if not _finished(kind, seen):
                    continue
                namespace, name = key.split("/")
                with contextlib.suppress(ApiError):  # A pod may have been evicted meanwhile.
                    self._cluster.delete(self._cluster.api.kind_of(manifest), name, namespace)
                self.counts.update(["workloads finished", f"workloads finished: {kind}"])
            elif key not in self._seen:
                continue
            del self.open[kind, key]
            self.progressed_at = time.time()

    def provision(self):
        """Play the CSI driver."""
        disks = self._recorder.live("PersistentVolume")
        for claim in self._recorder.live("PersistentVolumeClaim").values():
            metadata = claim["metadata"]
            host, name = metadata.get("annotations", {}).get(SELECTED_NODE), metadata["uid"]
            if host and name not in disks:
                reference = {field: metadata[field] for field in ("namespace", "name", "uid")}
                disk = storage_manifests.volume(
                    name, world.STORAGE_CLASS, host=host, claimRef=reference
                )
                with contextlib.suppress(ApiError):  # The watch is behind.
                    self._cluster.create(disk)
        for name, disk in disks.items():
            if disk["status"].get("phase") == "Released":
                with contextlib.suppress(ApiError):
                    self._cluster.delete("pv", name)

    def _generate(self, namespaces, random):
        numbers = itertools.count()
        while True:
            for build in random.sample(kinds := self.kinds, len(kinds)):
                name = f"{build.__name__.replace('_', '-')}-{next(numbers)}"
                yield world.in_namespace(build(name, random), random.choice(namespaces))


def _finished(kind, seen):
    status = seen.get("status", {})
    state = status.get("state", {})
    if kind == "Job":
        return state.get("phase") == "Completed" or (
            (state.get("phase"), state.get("reason")) == ("Terminated", "TimeLimit")
        )
    if kind == "JobFlow":
        return state.get("phase") == "Succeed"
    if kind == "CronJob":
        return "lastSuccessfulTime" in status
    if kind == "BatchJob":
        return "completionTime" in status
    return status["phase"] in ("Succeeded", "Failed")
