"""The one simulated cluster of the unit tests. It has every feature, and checks every invariant."""

import itertools

from tests.unit.support.devices import DeviceSteps
from tests.unit.support.fleet import FleetSteps
from tests.unit.support.invariants import Invariants
from tests.unit.support.making_room import EvictionSteps
from tests.unit.support.queues import QueueSteps
from tests.unit.support.queues import config as queue_config
from tests.unit.support.topology import PACKING, TopologySteps
from tests.unit.support.volumes import VolumeSteps
from tests.vgpu_cards import check_cards
from volcano_py.api import devices as device_api
from volcano_py.api import storage
from volcano_py.api.kinds import Kind
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.cluster.audit import drifts
from volcano_py.runtime.status.fields import group_status
from volcano_py.sandbox import devices
from volcano_py.scheduling.config import DEFAULT_CONFIG
from volcano_py.testing import GPU, NAMESPACE, OWNER, Harness, merged, resources

__all__ = ["GPU", "NAMESPACE", "OWNER", "Sim", "merged", "resources"]

WITHOUT_ENQUEUE = DEFAULT_CONFIG.replace("enqueue, ", "")
_KINDS = {
    kind.name: kind
    for module in (device_api, storage)
    for kind in vars(module).values()
    if isinstance(kind, Kind)
}


class Sim(
    DeviceSteps,
    VolumeSteps,
    TopologySteps,
    QueueSteps,
    EvictionSteps,
    FleetSteps,
    Invariants,
    Harness,
):
    """The public Harness, with each feature's steps from the files beside this one."""

    checks_limits = True
    """Turned off by tests whose HyperNodes are no tree of exact names."""
    seconds_per_pod = 0
    """With 1, pods are served in the order in which they were added."""

    def __init__(self, *arguments, **options):
        self.failing_binds = set()
        self.plans = []
        self.refused_writes = {}
        """By volume claim, the errors that its next writes meet."""
        self._versions = itertools.count(1)
        self._has_volumes = False
        super().__init__(*arguments, **options)

    def restart(self):
        self._recall_placed()
        super().restart()
        self._start_commits()

    def run(self, seconds=0):
        self._note_placed()
        bound = super().run(seconds)
        while self._has_volumes and self._advance_commits():
            bound = super().run()
        return bound

    def add(self, *manifests):
        """Add objects of devices or of storage."""
        for manifest in manifests:
            fields = {key: value for key, value in manifest.items() if key != "apiVersion"}
            kind, metadata = _KINDS[fields.pop("kind")], fields.pop("metadata")
            if kind.group != "resource.k8s.io":
                self._has_volumes = True
                fields["status"] = {"phase": "Available" if kind is storage.VOLUME else "Pending"}
            self.put(kind, metadata["name"], metadata=metadata, **fields)

    def add_pod(self, *name, **options):
        self.now += self.seconds_per_pod
        return super().add_pod(*name, **options)

    def gang(self, name):
        return self.cluster.gangs.by_key[self._key(POD_GROUP, name)]

    def _store(self, kind, key, body):
        if kind in (storage.VOLUME, storage.VOLUME_CLAIM):
            version = {"resourceVersion": str(next(self._versions))}
            body = body | {"metadata": body["metadata"] | version}
        super()._store(kind, key, body)

    def _after_session(self, plans):
        self.plans += plans
        super()._after_session(plans)
        self.cluster.settle(self.now)
        self._note_placed()
        assert not list(drifts(self.cluster))
        self._publish_status()

    def _publish_status(self):
        gangs, self.cluster.gangs.unreported = self.cluster.gangs.unreported, {}
        for gang in gangs:
            if gang.group:
                hold = self.cluster.holds.by_gang.get(gang)
                status = group_status(gang, gang.refusal, gang.group.status, self.now, hold)
                if status != gang.group.status.model_copy(update={"attempts": None}):
                    fields = status.model_dump(by_alias=True, exclude={"attempts"})
                    self.patch(POD_GROUP, gang.key, status=fields)

    def _carry_out(self, plan):
        plan = self._write_claims(plan)
        if self._has_volumes and plan.binds:
            self.commits.submit(plan)
        else:
            self._bind_and_evict(plan)

    def _bind_and_evict(self, plan):
        self._check_minimum(plan)
        for bind in plan.annotated_binds():
            if bind.pod.removeprefix(f"{NAMESPACE}/") in self.failing_binds:
                self.cluster.bind_failed(bind.pod, bind.uid, "denied", self.now)
                continue
            assert not self.get(POD, bind.pod)["spec"]["nodeName"], f"{bind.pod} is bound twice"
            self.start_pod(bind.pod, bind.node, dict(bind.annotations))
            self._check_room(bind)
            if len(bind.annotations) > 1:  # More than its queue.
                check_cards(self.get(NODE, bind.node), self.pods().values())
        for eviction in plan.evictions:
            assert self.get(POD, eviction.pod)["spec"]["schedulerName"] == "volcano-py"
        super()._carry_out(plan._replace(binds=()))
        spec = self.objects.get((POD_GROUP, plan.gang), {}).get("spec", {})
        constrained = spec.get("networkTopology") or spec.get("subGroupPolicy")
        if constrained and plan.binds and self.checks_limits and not self.failing_binds:
            self._check_limits(plan, spec)


def device_sim(*arguments, **options):
    """With the class of GPUs."""
    sim = Sim(*arguments, **options)
    sim.seconds_per_pod = 1
    sim.add(devices.device_class())
    return sim


def queue_sim(sharing="capacity", *, gpus=8, **options):
    """With one node, and NamespaceQueues."""
    sim = Sim(queue_config(sharing, **options), feature_gates=["NamespaceQueue"])
    sim.add_nodes(1, gpus=gpus)
    return sim


def topology_sim(config=PACKING):
    return Sim(config)
