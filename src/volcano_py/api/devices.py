"""Dynamic resource allocation: what drivers offer, and what pods claim."""

from typing import Annotated, Any, TypeAlias

from pydantic import AfterValidator, Field
from pydantic_core import PydanticSerializationError, to_json

from volcano_py.api.base import Json, Metadata, Model, Object
from volcano_py.api.kinds import Kind
from volcano_py.api.quantity import is_accelerator_driver
from volcano_py.api.selectors import NodeSelector

API_VERSION = "resource.k8s.io/v1"
FINALIZER = "resource.kubernetes.io/delete-protection"
"""Also tells kube-controller-manager to deallocate a claim once its last pod has gone."""
MAX_RESULTS = 32
MAX_CONSUMERS = 256
MAX_CONFIG_DEPTH = 100
UNWRITABLE_CONFIG: Json = {"unwritable": None}
"""Stands in for a config that we could not copy into an allocation, or into a snapshot."""


def _writable(config: Json) -> Json:
    """The API server takes any JSON as a driver's parameters, even half a surrogate pair."""
    level: list[Any] = [config]
    for _ in range(MAX_CONFIG_DEPTH):
        values = (v for each in level for v in (each.values() if isinstance(each, dict) else each))
        if not (level := [value for value in values if isinstance(value, dict | list)]):
            break
    else:
        return UNWRITABLE_CONFIG
    try:
        to_json(config)
    except PydanticSerializationError:
        return UNWRITABLE_CONFIG
    return config


DriverConfig: TypeAlias = Annotated[Json, AfterValidator(_writable)]


class Cel(Model):
    expression: str


class DeviceSelector(Model):
    cel: Cel | None = None


class DeviceClassSpec(Model):
    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[DriverConfig, ...] = ()
    extended_resource_name: str | None = None


class DeviceClass(Object):
    spec: DeviceClassSpec = Field(default_factory=DeviceClassSpec)


class Attribute(Model):
    integer: int | None = Field(None, alias="int")
    boolean: bool | None = Field(None, alias="bool")
    string: str | None = None
    version: str | None = None


class ValidRange(Model):
    min: str | int = 0
    max: str | int | None = None
    step: str | int | None = None


class RequestPolicy(Model):
    default: str | int | None = None
    valid_values: tuple[str | int, ...] = ()
    valid_range: ValidRange | None = None


class DeviceCapacity(Model):
    value: str | int
    request_policy: RequestPolicy | None = None


class DeviceTaint(Model):
    key: str = ""
    value: str = ""
    effect: str = ""

    @property
    def repels(self) -> bool:
        """Kubernetes treats every other effect, known or not, as information only."""
        return self.effect in ("NoSchedule", "NoExecute")


class DeviceToleration(Model):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None

    def tolerates(self, taint: DeviceTaint) -> bool:
        named = self.effect in ("", taint.effect) and self.key in ("", taint.key)
        return named and (self.operator == "Exists" or self.value == taint.value)


class TaintSelector(Model):
    """A device must match every field that is set."""

    driver: str | None = None
    pool: str | None = None
    device: str | None = None
    # Kubernetes 1.35 dropped these two.
    device_class_name: str | None = None
    selectors: tuple[DeviceSelector, ...] = ()


class TaintRuleSpec(Model):
    device_selector: TaintSelector | None = None
    """Without one, the rule taints no device."""
    taint: DeviceTaint = DeviceTaint()


class DeviceTaintRule(Object):
    spec: TaintRuleSpec


class Counter(Model):
    value: str | int


class SharedCounters(Model):
    name: str
    counters: dict[str, Counter] | None = None


class CounterConsumption(Model):
    """Both are null in snapshots from before partitionable devices were allocated."""

    counter_set: str | None = None
    counters: dict[str, Counter] | None = None


class DeviceSpec(Model):
    name: str
    attributes: dict[str, Attribute] = Field(default_factory=dict)
    capacity: dict[str, DeviceCapacity] = Field(default_factory=dict)
    allow_multiple_allocations: bool = False
    taints: tuple[DeviceTaint, ...] = ()
    consumes_counters: tuple[CounterConsumption, ...] = ()
    binding_conditions: tuple[str, ...] = ()
    binds_to_node: bool = False
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False


class Pool(Model):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class ResourceSliceSpec(Model):
    driver: str
    pool: Pool
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    devices: tuple[DeviceSpec, ...] | None = None
    shared_counters: tuple[SharedCounters, ...] = ()


class ResourceSlice(Object):
    spec: ResourceSliceSpec

    @property
    def accelerators(self) -> int:
        """The partitions of one GPU count as one."""
        if not is_accelerator_driver(self.spec.driver):
            return 0
        devices = self.spec.devices or ()
        cut = [each.consumes_counters[0].counter_set for each in devices if each.consumes_counters]
        return len(devices) - len(cut) + len(set(cut))


class CapacityRequests(Model):
    requests: dict[str, str | int] = Field(default_factory=dict)


class ExactRequest(Model):
    name: str = ""
    """Only in a subrequest."""
    device_class_name: str
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    capacity: CapacityRequests = Field(default_factory=CapacityRequests)
    tolerations: tuple[DeviceToleration, ...] = ()


class DeviceRequest(Model):
    name: str
    exactly: ExactRequest | None = None
    first_available: tuple[ExactRequest, ...] = ()


class DeviceConstraint(Model):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaim(Model):
    requests: tuple[DeviceRequest, ...] | None = None
    constraints: tuple[DeviceConstraint, ...] = ()
    config: tuple[DriverConfig, ...] = ()


class ResourceClaimSpec(Model):
    devices: DeviceClaim = Field(default_factory=DeviceClaim)


class Result(Model):
    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool | None = None
    share_id: str | None = Field(None, alias="shareID")
    consumed_capacity: dict[str, str | int] | None = None
    binding_conditions: tuple[str, ...] = ()
    tolerations: tuple[DeviceToleration, ...] = ()


class AllocatedDevices(Model):
    results: tuple[Result, ...] = ()
    config: tuple[DriverConfig, ...] = ()


class Allocation(Model):
    devices: AllocatedDevices = Field(default_factory=AllocatedDevices)
    node_selector: NodeSelector | None = None


class Consumer(Model):
    api_group: str = ""
    resource: str
    name: str
    uid: str


class ResourceClaimStatus(Model):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()


class ClaimMetadata(Metadata):
    finalizers: tuple[str, ...] = ()


class ResourceClaim(Object):
    metadata: ClaimMetadata
    spec: ResourceClaimSpec = Field(default_factory=ResourceClaimSpec)
    status: ResourceClaimStatus = Field(default_factory=ResourceClaimStatus)


class TemplateSpec(Model):
    spec: ResourceClaimSpec = Field(default_factory=ResourceClaimSpec)


class ResourceClaimTemplate(Object):
    """Only a dry run reads it. In a cluster, kube-controller-manager makes the claims."""

    spec: TemplateSpec = Field(default_factory=TemplateSpec)


class _VersionedKind(Kind[DeviceTaintRule]):
    """Watched in several versions, which logs, metrics and snapshots tell apart as kubectl does."""

    def __str__(self) -> str:
        return f"{self.plural}.{self.version}.{self.group}"


DEVICE_CLASS = Kind(
    API_VERSION, "DeviceClass", "deviceclasses", DeviceClass, namespaced=False, optional=True
)
RESOURCE_SLICE = Kind(
    API_VERSION, "ResourceSlice", "resourceslices", ResourceSlice, namespaced=False, optional=True
)
DEVICE_TAINT_RULES = tuple(
    _VersionedKind(
        f"resource.k8s.io/{version}",
        "DeviceTaintRule",
        "devicetaintrules",
        DeviceTaintRule,
        namespaced=False,
        optional=True,
    )
    for version in ("v1", "v1beta2", "v1alpha3")
)
"""Served from Kubernetes 1.37, 1.36 and 1.33. A cluster may serve any of them, or several."""
RESOURCE_CLAIM = Kind(API_VERSION, "ResourceClaim", "resourceclaims", ResourceClaim, optional=True)
RESOURCE_CLAIM_TEMPLATE = Kind(
    API_VERSION,
    "ResourceClaimTemplate",
    "resourceclaimtemplates",
    ResourceClaimTemplate,
    optional=True,
)
