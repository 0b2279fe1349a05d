"""The cluster of the soak: a dozen nodes in a network, a tree of queues, and the config."""

import yaml

from tests import storage_manifests
from tests.e2e.harness import GPU, node
from tests.e2e.harness.chart import CHART
from tests.soak.checker.picture import GPU_FAULT, MODEL, NODE_LOST_SECONDS
from tests.vgpu_cards import card, registration
from volcano_py.api import keys
from volcano_py.api.base import rfc3339
from volcano_py.sandbox import devices

DEVICES = f"deviceclass/{devices.DRIVER}"
LEAF_QUEUES = ("vision", "speech", "serving")
PRIORITIES = {"soak-low": -10, "soak-middle": 0, "soak-high": 10}
STORAGE_CLASS = "soak-scratch"
AGENT_POOL = {
    "nodeSelector": {"pool": "agents"},
    "tolerations": [{"key": "agents", "operator": "Exists"}],
}

_RACKS = {f"rack-{rack}": [f"node-{3 * rack + n}" for n in range(3)] for rack in range(4)}
_DEVICE_NODES = _RACKS["rack-3"]
_SPINES = {"spine-0": ["rack-0", "rack-1"], "spine-1": ["rack-2", "rack-3"]}

# Whatever is edited, rack-1 and a queue's capability keep room for the largest gang, of 24 GPUs.
RESIZABLE_NODES = _RACKS["rack-2"]
LASTING_CAPABILITIES = {"vision": (24, 32), "serving": (28, 32)}
TIGHT_CAPABILITY = 24
SPENT_QUEUE = "spent"
CLOSED_NODES = ("faulty", "serviced")
"""No fault may open these, or a gang that must never start would fit."""


def scheduler_config(packing=True, release=None):
    """The preset, with queues in a tree, fair share, and waits of seconds instead of hours."""
    chart = release.chart if release else CHART
    config = yaml.safe_load((chart / "presets" / "gpu-cluster.conf").read_text())
    first, second = (tier["plugins"] for tier in config["tiers"])
    plugins = {plugin["name"]: plugin for plugin in first + second}
    plugins["proportion"] |= {"name": "capacity", "arguments": {}, "enableHierarchy": True}
    if not packing:
        second[:] = (p for p in second if p["name"] not in ("fragmentation", "binpack"))
    plugins["reservation"]["arguments"]["reservation.waitSeconds"] = 10
    plugins["defrag"]["arguments"] = {"defrag.waitSeconds": 3, "defrag.interval": "20s"}
    first.append({"name": "fairshare", "arguments": {"fairshare.halfLifeMinutes": 1}})
    recovery = {"gangRepairSeconds": 8}
    if not release:
        recovery["nodeLostSeconds"] = NODE_LOST_SECONDS
        plugins["maintenance"]["arguments"] = {"maintenance.notice": "2s"}
        first += [{"name": "learned-run-times"}, {"name": "deviceshare"}]
    config["configurations"] = [{"name": "allocate", "arguments": recovery}]
    return yaml.safe_dump(config)


def nodes():
    def racked(name):
        model = "H100" if name in _RACKS["rack-0"] else "A100"
        gpus = {} if name in _DEVICE_NODES else {"gpus": 8, "labels": {MODEL: model}}
        return node(name, cpu=32, **gpus)

    taints = [{"key": "agents", "effect": "NoSchedule"}]
    return [
        *(racked(name) for names in _RACKS.values() for name in names),
        *(node(f"agents-{n}", cpu=2, labels={"pool": "agents"}, taints=taints) for n in range(2)),
        node("plain", cpu=2),  # For the one node that sharding keeps for agents.
    ]


def new_nodes():
    """Those that release 0.1.0 would misuse: one with HAMi's cards, and two closed for good."""
    annotations, resources = registration([card("card-0", slots=4), card("card-1")])
    shared = node("shared-cards", resources=resources)
    shared["metadata"]["annotations"] = annotations
    faulty, serviced = (node(name, gpus=8) for name in CLOSED_NODES)
    faulty["status"]["conditions"].append(gpu_fault("True", since=0))
    serviced["metadata"]["annotations"] = {keys.MAINTENANCE: f"{rfc3339(0)}/2100-01-01T00:00:00Z"}
    return [shared, faulty, serviced]


def gpu_fault(status, since):
    return {"type": GPU_FAULT, "status": status, "lastTransitionTime": rfc3339(since)}


def hyper_nodes():
    return [
        _object(
            "topology.volcano.sh/v1alpha1",
            "HyperNode",
            name,
            tier=tier,
            members=[{"type": type_, "selector": {"exactMatch": {"name": m}}} for m in members],
        )
        for tier, type_, domains in ((1, "Node", _RACKS), (2, "HyperNode", _SPINES))
        for name, members in domains.items()
    ]


def queues(namespaces):
    """Parents come first. Each capability is below what its queue's work asks for at times."""

    def queue(name, deserved, capability, kind="Queue", namespace=None, **spec):
        most = {GPU: capability, DEVICES: 8, f"memory.{DEVICES}": "960Gi"}
        spec |= {"deserved": {GPU: deserved}, "capability": most}
        return _object("scheduling.volcano.sh/v1beta1", kind, name, namespace, **spec)

    return [
        queue("research", 40, 48),
        queue("vision", 24, 32, parent="research"),
        queue("speech", 16, 24, parent="research"),
        queue("serving", 8, 32, guarantee={"resource": {GPU: 2}}),
        queue("shared", 24, 32, allowedNamespaces=list(namespaces)),
        *(queue("team", 12, 24, "NamespaceQueue", n, parent="cluster/shared") for n in namespaces),
    ]


def new_queue_fields():
    """By queue, what release 0.1.0 did not know: quota by model, and a small budget."""
    budget = {"acceleratorHours": 0.1, "period": "month", "whenSpent": "Borrow"}
    return {
        "research": {"deserved": {"accelerator/H100": 8}},
        "vision": {"capability": {"accelerator/H100": 8}},
        "speech": {"deserved": {"accelerator/H100": 8}, "budgets": [budget]},
    }


def spent_queue():
    budgets = [{"acceleratorHours": 0, "period": "month"}]
    return _object("scheduling.volcano.sh/v1beta1", "Queue", SPENT_QUEUE, budgets=budgets)


def fittings(namespaces):
    """Classes, devices, and the templates of claims."""
    shared, *whole = _DEVICE_NODES
    templates = [
        devices.claim_template(
            "two-devices", devices.request(2, "!device.allowMultipleAllocations")
        ),
        devices.claim_template(
            "half-a-device",
            devices.request(1, "device.allowMultipleAllocations", capacity={"memory": "40Gi"}),
        ),
    ]
    return [
        *(
            {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
            | {"metadata": {"name": name}, "value": value}
            for name, value in PRIORITIES.items()
        ),
        storage_manifests.storage_class(STORAGE_CLASS),
        devices.device_class(),
        devices.gpu_slice(shared, 2, shared=True),
        *(devices.gpu_slice(name, 4) for name in whole),
        *(in_namespace(template, n) for n in namespaces for template in templates),
    ]


def in_namespace(manifest, namespace):
    return manifest | {"metadata": manifest["metadata"] | {"namespace": namespace}}


def _object(version, kind, name, namespace=None, **spec):
    manifest = {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}
    return in_namespace(manifest, namespace) if namespace else manifest
