"""What Volcano's configs may hold and we lack, each with what to do instead."""

NUMA = "set the kubelet's topologyManagerPolicy, which aligns CPUs and GPUs within a node"
_REWRITE = "write what you need of it as a Python plugin; see docs/how-to/write-a-plugin.md"
ASCEND = (
    "run Ascend's device plugin with -volcanoType=false, which gives up chip affinity, "
    "dynamic vNPU and its fault rescheduling"
)
SHARED_GPUS = "share GPUs through DRA, or with HAMi's device plugin; see docs/concepts/vgpu.md"
_PROPORTIONAL = "use `proportional` of the plugin resource-strategy-fit"
_VOLUME_SCORES = "nodes are not scored by their volumes' capacity"

_PLUGINS = {
    "numa-aware": NUMA,
    "extender": _REWRITE,
}
_PLUGIN_PREFIXES = {"volcano-npu": ASCEND, "cce-": _REWRITE, "xgpu": SHARED_GPUS}
"""Vendors' own additions, whose names often end in a version."""

HIERARCHICAL_DRF = (
    "give each queue a spec.parent and a weight in place of the annotations volcano.sh/hierarchy "
    "and hierarchy-weights, and set enableHierarchy on proportion"
)

FEATURES = {
    "predicate.GPUSharingEnable": SHARED_GPUS,
    "predicate.GPUNumberEnable": SHARED_GPUS,
    "predicate.VGPUEnable": SHARED_GPUS,
    "predicate.NodeLockEnable": SHARED_GPUS,
    "deviceshare.GPUSharingEnable": SHARED_GPUS,
    "deviceshare.GPUNumberEnable": SHARED_GPUS,
    "deviceshare.AscendMindClusterVNPUEnable": ASCEND,
    "deviceshare.AscendHAMiVNPUEnable": ASCEND,
    "predicate.ProportionalEnable": _PROPORTIONAL,
    "selectorspread.weight": "give the pods topologySpreadConstraints",
}
"""Keys that would change placements, and so are taken only when they are off."""

HARMLESS = {
    **dict.fromkeys(("logLevel", "loglevel"), "use the flag --log-level"),
    "overcommit-factor": "only the plugin overcommit reads it, as in Volcano",
    "elasticsearch": "load is read only from Prometheus",
    "enableNamespaceOrder": "Volcano has dropped it too; see the plugin fairshare",
    "dynamicresources.filterTimeoutSeconds": "the search for devices is bounded in steps",
    "volumebinding.bindTimeoutSeconds": "volumes get 10 minutes",
    **dict.fromkeys(("volumebinding.shape", "volumebinding.weight"), _VOLUME_SCORES),
}
"""Keys that are taken with any value, and why they have no effect."""


def plugin_remedy(name: str) -> str | None:
    by_prefix = (remedy for prefix, remedy in _PLUGIN_PREFIXES.items() if name.startswith(prefix))
    return _PLUGINS.get(name) or next(by_prefix, None)
