"""The `enable...` keys that Volcano's config allows beside a plugin's name."""

from typing import Any

from volcano_py.scheduling.framework.base import Plugin
from volcano_py.scheduling.framework.hooks import FLAG_OF

_GANG_RULES = "a gang's minimums always hold"
IGNORED_FLAGS = {
    **dict.fromkeys(("enableJobReady", "enableJobPipelined"), _GANG_RULES),
    **dict.fromkeys(("enabledSubJobReady", "enabledSubJobPipelined"), _GANG_RULES),
    "enabledSubJobOrder": "subgroups are always placed by need, then by size",
    "enablePreemptable": "victims are chosen by priority, and every plugin's veto counts",
    "enablePreemptive": "a queue may reclaim whenever it is within its share",
    "enableBestNode": "the node with the highest score always wins",
    "enabledOverused": "quota is checked for each request; see enabledAllocatable",
    "enabledHyperNodeGradient": "domains are always tried from the lowest tier up",
    **dict.fromkeys(("enableTargetJob", "enableReservedNodes"), "use the plugin reservation"),
    "enabledClusterOrder": "there is only one cluster",
}

_METHODS: dict[str, set[str]] = {"enableReclaimable": {"may_reclaim"}, "enabledVictim": {"move"}}
for _hook, _flag in FLAG_OF.items():
    _METHODS.setdefault(_flag, set()).update(name for name in vars(_hook) if name[0] != "_")

WORKING_FLAGS = (*_METHODS, "enableHierarchy")
FLAGS = (*WORKING_FLAGS, *IGNORED_FLAGS)


def why_flag_is_ignored(plugin: type[Plugin[Any]], flag: str) -> str | None:
    if flag in _METHODS and not any(hasattr(plugin, name) for name in _METHODS[flag]):
        return f"the plugin {plugin.name!r} has no such part"
    return IGNORED_FLAGS.get(flag)
