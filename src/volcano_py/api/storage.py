"""The parts of claims, volumes and their drivers that decide where a pod may run."""

from pydantic import Field

from volcano_py.api.base import Model, Object, object_key
from volcano_py.api.kinds import Kind
from volcano_py.api.pod import Requirements
from volcano_py.api.quantity import parse_amount
from volcano_py.api.selectors import LabelSelector, NodeSelector

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_LEGACY_CLASS = "volume.beta.kubernetes.io/storage-class"
ANNOTATIONS = (SELECTED_NODE, BOUND_BY_CONTROLLER, _BIND_COMPLETED, _LEGACY_CLASS)

# The CSI drivers that serve the built-in disks, whose attach limits those disks count against.
_EBS, _GCE, _AZURE = "ebs.csi.aws.com", "pd.csi.storage.gke.io", "disk.csi.azure.com"
_CINDER, _PORTWORX = "cinder.csi.openstack.org", "pxd.portworx.com"
_SUCCESSORS = {
    "kubernetes.io/aws-ebs": _EBS,
    "kubernetes.io/gce-pd": _GCE,
    "kubernetes.io/azure-disk": _AZURE,
    "kubernetes.io/cinder": _CINDER,
    "kubernetes.io/portworx-volume": _PORTWORX,
}


def size_of(quantity: str | int) -> int:
    return parse_amount("storage", quantity)


class Phased(Model):
    phase: str = ""


class _Storage(Model):
    access_modes: frozenset[str] = frozenset()
    volume_mode: str = "Filesystem"
    storage_class_name: str = ""
    volume_attributes_class_name: str = ""


class ClaimSpec(_Storage):
    volume_name: str = ""
    selector: LabelSelector | None = None
    resources: Requirements = Requirements()


class VolumeClaim(Object):
    spec: ClaimSpec
    status: Phased = Phased()

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(_LEGACY_CLASS, self.spec.storage_class_name)

    @property
    def size(self) -> int:
        return size_of(self.spec.resources.requests.get("storage", 0))

    @property
    def bound(self) -> bool:
        return bool(self.spec.volume_name) and _BIND_COMPLETED in self.metadata.annotations

    @property
    def selected_node(self) -> str:
        return self.metadata.annotations.get(SELECTED_NODE, "")


class ClaimReference(Model):
    namespace: str = ""
    name: str = ""
    uid: str = ""

    @property
    def key(self) -> str:
        return object_key(self.namespace, self.name)


class CsiSource(Model):
    driver: str
    volume_handle: str


class VolumeAffinity(Model):
    required: NodeSelector | None = None


class VolumeSpec(_Storage):
    capacity: dict[str, str | int] = Field(default_factory=dict)
    claim_ref: ClaimReference | None = None
    node_affinity: VolumeAffinity | None = None
    csi: CsiSource | None = None
    aws_elastic_block_store: Model | None = None
    gce_persistent_disk: Model | None = None
    azure_disk: Model | None = None
    cinder: Model | None = None
    portworx_volume: Model | None = None


class PersistentVolume(Object):
    spec: VolumeSpec
    status: Phased = Phased()

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(_LEGACY_CLASS, self.spec.storage_class_name)

    @property
    def size(self) -> int:
        return size_of(self.spec.capacity.get("storage", 0))

    @property
    def driver(self) -> str:
        """Empty for a volume that no CSI driver serves."""
        spec = self.spec
        if spec.csi:
            return spec.csi.driver
        disks = {
            _EBS: spec.aws_elastic_block_store,
            _GCE: spec.gce_persistent_disk,
            _AZURE: spec.azure_disk,
            _CINDER: spec.cinder,
            _PORTWORX: spec.portworx_volume,
        }
        return next((driver for driver, disk in disks.items() if disk), "")


class LabelValues(Model):
    key: str
    values: frozenset[str] = frozenset()


class TopologyTerm(Model):
    match_label_expressions: tuple[LabelValues, ...] = ()


class StorageClass(Object):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()

    @property
    def waits_for_consumer(self) -> bool:
        return self.volume_binding_mode == "WaitForFirstConsumer"

    @property
    def provisions(self) -> bool:
        return self.provisioner not in ("", "kubernetes.io/no-provisioner")

    @property
    def driver(self) -> str:
        return _SUCCESSORS.get(self.provisioner, self.provisioner)


class StorageCapacity(Object):
    storage_class_name: str
    node_topology: LabelSelector | None = None
    capacity: str | int | None = None
    maximum_volume_size: str | int | None = None

    @property
    def largest(self) -> int:
        limit = self.capacity if self.maximum_volume_size is None else self.maximum_volume_size
        return size_of(limit or 0)


class DriverSpec(Model):
    storage_capacity: bool = False
    prevent_pod_scheduling_if_missing: bool = False


class CsiDriver(Object):
    spec: DriverSpec = DriverSpec()


class AttachLimit(Model):
    count: int | None = None


class NodeDriver(Model):
    name: str
    allocatable: AttachLimit = AttachLimit()


class CsiNodeSpec(Model):
    drivers: tuple[NodeDriver, ...] | None = None


class CsiNode(Object):
    spec: CsiNodeSpec = CsiNodeSpec()

    @property
    def limits(self) -> dict[str, int]:
        drivers = self.spec.drivers or ()
        return {d.name: d.allocatable.count for d in drivers if d.allocatable.count is not None}


class AttachmentSource(Model):
    persistent_volume_name: str = ""


class AttachmentSpec(Model):
    node_name: str
    source: AttachmentSource


class VolumeAttachment(Object):
    spec: AttachmentSpec


_V1 = "storage.k8s.io/v1"
VOLUME_CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", VolumeClaim)
VOLUME = Kind("v1", "PersistentVolume", "persistentvolumes", PersistentVolume, namespaced=False)
STORAGE_CLASS = Kind(_V1, "StorageClass", "storageclasses", StorageClass, namespaced=False)
STORAGE_CAPACITY = Kind(_V1, "CSIStorageCapacity", "csistoragecapacities", StorageCapacity)
CSI_DRIVER = Kind(_V1, "CSIDriver", "csidrivers", CsiDriver, namespaced=False)
CSI_NODE = Kind(_V1, "CSINode", "csinodes", CsiNode, namespaced=False)
VOLUME_ATTACHMENT = Kind(
    _V1, "VolumeAttachment", "volumeattachments", VolumeAttachment, namespaced=False
)
