"""A stand-in for Cluster Autoscaler, on Sim. It also plays the plugin's background tasks.

It keeps to what the real one's source does with the class best-effort-atomic-scale-up:

- Each loop begins with the nodes that exist or are on their way. It seats on them the pods that
  say Unschedulable, also those that name a request, and then the pods of its booked requests.
- It takes one request in each loop, and fails one whose template is missing. It fits that
  request's pods into the room that is left, and buys all the nodes that are then lacking, or none.
- `Provisioned` turns True when it has asked for the nodes, or at once if none were lacking. After
  a stock-out it is False, and the request is tried again after 1 minute, doubling up to 10.
- A booking expires after 10 minutes.
- It buys for an Unschedulable pod that found no seat, unless that is nominated or names a request.
  If a request is due as well, the two take turns.

All its nodes have 8 GPUs and no other limit, and it never scales down.
"""

from collections import Counter
from itertools import count

from tests.unit.support.sim import GPU, NAMESPACE
from volcano_py.api import provisioning
from volcano_py.api.base import Object, rfc3339
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.api.provisioning import ProvisioningRequest
from volcano_py.runtime.status.fields import pod_condition
from volcano_py.scheduling.plugins.autoscaling import requests

LOOP_SECONDS = 60
_BOOKING_SECONDS = 600


def gpus_of(spec):
    return int(spec["containers"][0]["resources"]["requests"].get(GPU, 0))


class Autoscaler:
    def __init__(self, sim, *, serves_requests=True, boot_seconds=lambda: 100):
        self.requests, self.templates = {}, {}
        self.in_stock = True
        self.bought = Counter()
        """How many nodes, by the gang of the request, or under None for single pods."""
        self.purchases = []
        self.accepted = set()
        """The gangs whose requests it has called provisioned."""
        self.bought_for = {}
        """By node."""
        self.coming = {}
        self._sim = sim
        self._serves_requests = serves_requests
        self._boot_seconds = boot_seconds
        self._retries = {}
        self._turn_of_pods = True
        self._numbers = count()
        self.list_requests()

    def run(self, loops=1):
        for _ in range(loops):
            self._sim.run()
            self.reconcile()
            self.loop()
            self._sim.run(LOOP_SECONDS)
            self.deliver()
            self._sim.run()

    # The scheduler's background tasks

    def list_requests(self):
        seen = {key: ProvisioningRequest.model_validate(r) for key, r in self.requests.items()}
        self._sim.plugin("autoscaling").observe(seen if self._serves_requests else None)

    def restart_scheduler(self):
        self._sim.restart()
        self.list_requests()
        self._sim.run()

    def reconcile(self, writes=None):
        """With `writes`, the process is killed after so many."""
        for number, _ in enumerate(self._writes(), 1):
            if number == writes:
                return self.restart_scheduler()
        self.list_requests()
        return self._sim.run()

    def _writes(self):
        sim, plugin = self._sim, self._sim.plugin("autoscaling")
        orders = plugin.requested()
        for gang in list(sim.cluster.gangs):
            for pod in list(gang.pods.values()):
                self._write_pod(pod, plugin.annotations_for(gang, pod))
        for stored in (self.requests, self.templates):
            listed = [Object.model_validate(each) for each in stored.values()]
            for each in list(requests.stale(sim.cluster, listed, orders)):
                yield stored.pop(each.metadata.key)
        for order in (order for order in orders if order.key not in self.requests):
            for name, pod_set in zip(requests.template_names(order), order.pod_sets, strict=True):
                body = requests.build_template(order, name, sim.get(POD, pod_set.sample.key), "us")
                yield self.templates.setdefault(f"{NAMESPACE}/{name}", body)
            body = requests.build_request(order, provisioning.ATOMIC_SCALE_UP, "us")
            body["metadata"] |= {"creationTimestamp": rfc3339(sim.now), "uid": self._name()}
            yield self.requests.setdefault(order.key, body | {"status": {"conditions": []}})

    def _write_pod(self, pod, annotations):
        if annotations:
            self._sim.patch(POD, pod.key, metadata={"annotations": annotations})
        if pod.refusal and not pod.node:
            condition = pod_condition(pod, pod.refusal, self._sim.now)
            if not pod.condition or pod.condition.reason != condition.reason:
                self._sim.patch(POD, pod.key, status={"conditions": [condition.wire()]})

    # The autoscaler

    def loop(self):
        free, now = self._free(), self._sim.now
        unseated = [pod for pod in self._unschedulable() if _fit([gpus_of(pod["spec"])], free)]
        singles = [p for p in unseated if provisioning.CONSUMES not in p["metadata"]["annotations"]]
        for request in self.requests.values():
            provisioned = self._read(request).provisioned_at
            if provisioned and now > provisioned + _BOOKING_SECONDS:
                self.set(request, "BookingExpired", "True")
            elif provisioned:
                _fit(self._pods_of(request), free)
        request = next(filter(self._is_due, self.requests.values()), None)
        for_pods = not request or bool(singles and self._turn_of_pods)
        if not for_pods:
            self._provision(request, free)
        elif self.in_stock:
            self._buy([gpus_of(pod["spec"]) for pod in singles], None)
        self._turn_of_pods = not for_pods
        self.list_requests()

    def deliver(self):
        for name, at in list(self.coming.items()):
            if at <= self._sim.now:
                del self.coming[name]
                self._sim.add_node(name, gpus=8)

    def set(self, request, type_, status):
        others = [each for each in request["status"]["conditions"] if each["type"] != type_]
        new = {"type": type_, "status": status, "lastTransitionTime": rfc3339(self._sim.now)}
        request["status"]["conditions"] = [*others, new]

    def _read(self, request):
        return ProvisioningRequest.model_validate(request)

    def _is_due(self, request):
        seen = self._read(request)
        at, _ = self._retries.get(seen.metadata.uid, (0, 0))
        return not (seen.failed or seen.provisioned_at) and at <= self._sim.now

    def _provision(self, request, free):
        self.set(request, "Accepted", "True")
        try:
            lacking = _fit(self._pods_of(request), free)
        except KeyError:
            return self.set(request, "Failed", "True")
        if lacking and not self.in_stock:
            _, pause = self._retries.get(uid := request["metadata"]["uid"], (0, 60))
            self._retries[uid] = self._sim.now + pause, min(2 * pause, 600)
            return self.set(request, "Provisioned", "False")
        self.accepted.add(gang := request["metadata"]["annotations"][provisioning.REQUESTED_FOR])
        self._buy(lacking, gang)
        return self.set(request, "Provisioned", "True")

    def _pods_of(self, request):
        for pod_set in request["spec"]["podSets"]:
            template = self.templates[f"{NAMESPACE}/{pod_set['podTemplateRef']['name']}"]
            yield from [gpus_of(template["template"]["spec"])] * pod_set["count"]

    def _unschedulable(self):
        for pod in self._sim.pods().values():
            status = pod["status"]
            marked = any(c.get("reason") == "Unschedulable" for c in status.get("conditions", ()))
            if marked and not (pod["spec"]["nodeName"] or status.get("nominatedNodeName")):
                yield pod

    def _free(self):
        free = {name: 8 for kind, name in self._sim.objects if kind is NODE}
        for pod in self._sim.pods().values():
            if pod["status"]["phase"] == "Running":
                free[pod["spec"]["nodeName"]] -= gpus_of(pod["spec"])
        return [*free.values(), *[8] * len(self.coming)]

    def _buy(self, pods, gang):
        nodes = []
        for gpus in pods:
            if _fit([gpus], nodes):
                nodes.append(8 - gpus)
        for name in (self._name() for _ in nodes):
            self.coming[name], self.bought_for[name] = self._sim.now + self._boot_seconds(), gang
        if nodes:
            self.bought[gang] += len(nodes)
            self.purchases.append(gang)

    def _name(self):
        return f"new{next(self._numbers)}"


def _fit(pods, free):
    """Take each pod's GPUs from the first node that has them, and give the pods that are left."""
    left = []
    for gpus in pods:
        if (row := next((row for row, room in enumerate(free) if room >= gpus), None)) is None:
            left.append(gpus)
        else:
            free[row] -= gpus
    return left
