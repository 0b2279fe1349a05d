"""Sim's steps for devices. It writes claims, and plays kube-controller-manager's part in them."""

from collections import Counter

from volcano_py.api.devices import FINALIZER, RESOURCE_CLAIM, RESOURCE_SLICE, ResourceClaim
from volcano_py.api.pod import POD
from volcano_py.api.quantity import parse_amount
from volcano_py.cluster.supplies.base import delays
from volcano_py.cluster.supplies.devices.extended import ImpliedClaimWrite
from volcano_py.cluster.supplies.devices.supply import ClaimWrite
from volcano_py.runtime.binding.implied_claim_writer import claim_manifest
from volcano_py.sandbox import devices
from volcano_py.sandbox.devices import DRIVER
from volcano_py.testing import NAMESPACE

GPUS = f"deviceclass/{DRIVER}"
GPU_MEMORY = f"memory.{GPUS}"
CAPACITY = """
    actions: "enqueue, allocate, preempt, reclaim, backfill"
    tiers:
    - plugins:
      - name: priority
      - name: gang
      - name: predicates
      - name: capacity
        enableHierarchy: true
"""


def attribute(name):
    return f'device.attributes["{DRIVER}"].{name}'


def _named(key):
    namespace, name = key.split("/")
    return ResourceClaim(metadata={"namespace": namespace, "name": name})


class DeviceSteps:
    def add_gpu_nodes(self, count, gpus, **each):
        names = self.add_nodes(count)
        self.add(*(devices.gpu_slice(name, gpus, **each) for name in names))
        return names

    def add_claiming_pod(self, name, *requests, constraints=(), spec=(), **pod):
        """A pod with a claim of its own name."""
        self.add(devices.claim(name, *requests, constraints=constraints))
        return self.add_pod(name, spec=devices.using(name) | dict(spec), **{"cpu": 1} | pod)

    def add_claiming_gang(self, name, size, *requests, queue="default", group=(), **each):
        self.add_group(name, size, queue=queue, **dict(group))
        return [
            self.add_claiming_pod(f"{name}-{n}", *requests, group=name, **each) for n in range(size)
        ]

    def allocation(self, claim):
        return self.get(RESOURCE_CLAIM, claim).get("status", {}).get("allocation")

    def results(self, claim):
        return self.allocation(claim)["devices"]["results"] if self.allocation(claim) else []

    def devices(self, claim):
        return [f"{result['pool']}/{result['device']}" for result in self.results(claim)]

    def allocated(self, queue):
        used = self.cluster.queues.by_name[queue].allocated
        return {name: amount for name, amount in used.items() if "deviceclass/" in name}

    def remove(self, *pods, deallocate=True):
        for pod in pods:
            self.delete(POD, pod)
        if deallocate:
            self.deallocate()

    def deallocate(self):
        """As kube-controller-manager does, for the pods that have ended or gone."""
        ended = ("Succeeded", "Failed")
        pods = (pod for pod in self.pods().values() if pod["status"]["phase"] not in ended)
        live = {pod["metadata"]["uid"] for pod in pods}
        for name in self._claims():
            self._keep_consumers(name, live.__contains__)

    def sweep(self):
        for reservation in list(self.cluster.devices.abandoned()):
            gone = {consumer.uid for consumer in reservation.consumers}
            self._keep_consumers(reservation.key, lambda uid, gone=gone: uid not in gone)

    def reserve(self, reservation):
        status = self.get(RESOURCE_CLAIM, reservation.key).get("status", {})
        allocation = reservation.assignment.allocation.wire()
        assert status.get("allocation", allocation) == allocation
        consumers = status.get("reservedFor", []) + [c.wire() for c in reservation.consumers]
        status = {"allocation": allocation, "reservedFor": consumers}
        self.patch(
            RESOURCE_CLAIM, reservation.key, metadata={"finalizers": [FINALIZER]}, status=status
        )
        self._check_devices()

    def make_implied_claim(self, write):
        name, status = write.key.removeprefix(f"{NAMESPACE}/"), None
        if write.assignment is None:
            self.delete(RESOURCE_CLAIM, name)
        else:
            if not ((RESOURCE_CLAIM, write.key) in self.objects and self.allocation(name)):
                self.add(claim_manifest(write))
                self.reserve(ClaimWrite(_named(write.key), write.assignment, (write.pod,), True))
            mappings = [mapping for request in write.requests for mapping in request.mappings]
            status = {"resourceClaimName": name, "requestMappings": mappings}
        self.patch(POD, write.pod.name, status={"extendedResourceClaimStatus": status})

    def _write_claims(self, plan):
        """Give what is left of the plan."""
        writes = [each for each in plan.preparations if isinstance(each, ClaimWrite)]
        for write in writes:
            self.reserve(write)
        implied = [each for each in plan.preparations if isinstance(each, ImpliedClaimWrite)]
        for write in implied:
            self.make_implied_claim(write)
        if self._has_volumes:
            return plan._replace(
                preparations=tuple(p for p in plan.preparations if p not in writes + implied)
            )
        assert not list(delays(self.cluster.pods[bind.pod] for bind in plan.binds))
        return plan._replace(preparations=(), delayed=False)

    def _keep_consumers(self, claim, stays):
        before = self.get(RESOURCE_CLAIM, claim).get("status", {}).get("reservedFor", [])
        after = [consumer for consumer in before if stays(consumer["uid"])]
        if after != before:
            self.patch(RESOURCE_CLAIM, claim, status={"reservedFor": after} if after else None)

    def _claims(self):
        keys = [key for kind, key in self.objects if kind is RESOURCE_CLAIM]
        return [key.removeprefix(f"{NAMESPACE}/") for key in keys]

    def _check_devices(self):
        sizes = {
            (body["spec"]["pool"]["name"], device["name"]): device["capacity"]["memory"]["value"]
            for (kind, _), body in self.objects.items()
            if kind is RESOURCE_SLICE
            for device in body["spec"]["devices"]
        }
        used = Counter()
        for result in (result for claim in self._claims() for result in self.results(claim)):
            size = sizes[device := (result["pool"], result["device"])]
            used[device] += parse_amount("", result.get("consumedCapacity", {}).get("memory", size))
            assert used[device] <= parse_amount("", size), f"{device} is given out twice"
