"""Plain limits, such as `nvidia.com/gpu: 2`, as the requests of a ResourceClaim.

On a node where DRA devices stand behind the resource, the scheduler makes one claim for the pod.
The pod's status then tells the kubelet which of its requests each container gets.
"""

import hashlib
from functools import lru_cache
from typing import NamedTuple

from volcano_py.api.base import Json
from volcano_py.api.pod import PodSpec
from volcano_py.api.quantity import is_extended, parse_amount

CLAIM_ANNOTATION = "resource.kubernetes.io/extended-resource-claim"
CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"
"""With a DeviceClass's name, a resource that the class has without naming it."""
_MAX_POD_NAME = 200


class LimitRequest(NamedTuple):
    name: str
    resource: str
    devices: int
    containers: tuple[str, ...]
    """Its own, and then the init containers that use its devices before that one starts."""

    @property
    def mappings(self) -> list[Json]:
        named = {"resourceName": self.resource, "requestName": self.name}
        return [{"containerName": container, **named} for container in self.containers]


def limit_requests(spec: PodSpec) -> tuple[LimitRequest, ...]:
    """One for each container and extended resource, named as kube-scheduler names them."""
    sidecars: list[LimitRequest] = []
    starting: list[LimitRequest] = []
    main: list[LimitRequest] = []
    for position, container in enumerate(spec.init_containers + spec.containers):
        if not (given := container.resources):
            continue
        is_main = position >= len(spec.init_containers)
        found = main if is_main else sidecars if container.is_sidecar else starting
        amounts = given.limits | given.requests
        for number, resource in enumerate(sorted(amounts)):
            if is_extended(resource) and (count := parse_amount(resource, amounts[resource])):
                name = f"container-{position}-request-{number}"
                found.append(LimitRequest(name, resource, count, (container.name,)))
    for request in sorted(starting, key=lambda request: -request.devices):
        _lend(main, request)
    return _shared((*sidecars, *main))


def claim_name(pod: str, uid: str) -> str:
    """The same after a crash, so that no pod gets a second claim."""
    suffix = hashlib.sha256(uid.encode()).hexdigest()[:8]
    return f"{pod[:_MAX_POD_NAME].rstrip('.')}-extended-resources-{suffix}"


def _lend(requests: list[LimitRequest], init: LimitRequest) -> None:
    """Give an init container the devices of later ones, and a request for what those lack."""
    lacking = init.devices
    for index, request in enumerate(requests):
        if request.resource == init.resource and lacking > 0:
            requests[index] = request._replace(containers=request.containers + init.containers)
            lacking -= request.devices
    if lacking > 0:
        requests.append(init._replace(devices=lacking))


@lru_cache(maxsize=1024)
def _shared(requests: tuple[LimitRequest, ...]) -> tuple[LimitRequest, ...]:
    return requests
