"""Builders of claims, volumes and classes, for the simulator and the real API server alike."""

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
DRIVER = "disks.example.com"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
RWO, RWX, RWOP = "ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"


def _object(kind, name, metadata=(), **fields):
    version = "v1" if kind.startswith("Persistent") else "storage.k8s.io/v1"
    return {
        "apiVersion": version,
        "kind": kind,
        "metadata": {"name": name, **dict(metadata)},
    } | fields


def storage_class(name, provisioner=DRIVER, mode="WaitForFirstConsumer", zones=()):
    allowed = [{"matchLabelExpressions": [{"key": ZONE, "values": list(zones)}]}] if zones else []
    fields = {"provisioner": provisioner, "volumeBindingMode": mode, "allowedTopologies": allowed}
    return _object("StorageClass", name, **fields)


def claim(name, class_name="", size=1, mode=RWO, **spec):
    resources = {"requests": {"storage": f"{size}Gi"}}
    spec |= {"storageClassName": class_name, "accessModes": [mode], "resources": resources}
    return _object("PersistentVolumeClaim", name, spec=spec)


def volume(name, class_name="", size=1, mode=RWO, *, host=None, zone=None, labels=(), **spec):
    """A CSI volume that `host` or `zone` confines by its node affinity."""
    spec |= {
        "storageClassName": class_name,
        "accessModes": [mode],
        "capacity": {"storage": f"{size}Gi"},
    }
    spec.setdefault("csi", {"driver": DRIVER, "volumeHandle": name})
    if host or zone:
        expression = {"key": HOST if host else ZONE, "operator": "In", "values": [host or zone]}
        terms = [{"matchExpressions": [expression]}]
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
    return _object("PersistentVolume", name, {"labels": dict(labels)}, spec=spec)


def driver_with_capacity(name=DRIVER):
    return _object("CSIDriver", name, spec={"storageCapacity": True})


def capacity(class_name, host, size, **fields):
    fields |= {"storageClassName": class_name, "nodeTopology": {"matchLabels": {HOST: host}}}
    return _object("CSIStorageCapacity", f"{class_name}-{host}", capacity=f"{size}Gi", **fields)


def attach_limit(host, count):
    driver = {"name": DRIVER, "nodeID": host, "allocatable": {"count": count}}
    return _object("CSINode", host, spec={"drivers": [driver]})


def attachment(volume_name, host):
    spec = {"attacher": DRIVER, "nodeName": host, "source": {"persistentVolumeName": volume_name}}
    return _object("VolumeAttachment", f"{volume_name}-{host}", spec=spec)


def mounting(*claims):
    """Fields of a pod's spec."""
    sources = [{"persistentVolumeClaim": {"claimName": name}} for name in claims]
    return {"volumes": [{"name": f"v{n}"} | source for n, source in enumerate(sources)]}


def scratch(class_name, size=1):
    """Fields of the spec of a pod with a generic ephemeral volume."""
    template = {"spec": claim("", class_name, size)["spec"]}
    return {"volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}}]}
