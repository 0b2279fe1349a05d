"""The fields that Volcano's sharding config had before it had policies."""

from typing import Any

from volcano_py.api.base import Json

_BAND = {"cpuUtilizationMin": "minCPUUtil", "cpuUtilizationMax": "maxCPUUtil"}
_RANKING = (*_BAND, "arguments", "preferWarmupNodes")
_LIMITS = ("minNodes", "maxNodes")


def with_policies(entry: Any) -> Any:
    """Give an entry of schedulerConfigs with the policies that its older fields stand for."""
    if not isinstance(entry, dict) or not isinstance(entry.get("policies") or [], list):
        return entry
    older = {key: entry[key] for key in _in_effect(entry)}
    policies = list(entry.get("policies") or ())
    if not older.keys().isdisjoint(_RANKING):
        band = older.get("arguments") or {new: older.get(old, 0) for old, new in _BAND.items()}
        policies.append({"name": "allocation-rate", "arguments": band})
        if "preferWarmupNodes" in older:
            policies.append({"name": "warmup"})
    if limits := {key: older[key] for key in _LIMITS if key in older}:
        if "maxNodes" not in limits:  # Volcano refuses this too.
            raise ValueError("the older field minNodes needs maxNodes; or list a policy node-limit")
        if not policies:
            policies.append({"name": "demand"})
        policies.append({"name": "node-limit", "arguments": limits})
    newer = {key: value for key, value in entry.items() if key not in (*_RANKING, *_LIMITS)}
    return newer | {"policies": policies}


def without_effect(entry: Json) -> list[str]:
    """The older fields that are zero, or that a listed policy overrides."""
    used = _in_effect(entry)
    if not set(used).isdisjoint(_BAND):
        used += _BAND  # A band may start at zero.
    return [key for key in (*_RANKING, *_LIMITS) if key in entry and key not in used]


def _in_effect(entry: Json) -> list[str]:
    policies = entry.get("policies") or ()
    limited = any(isinstance(each, dict) and each.get("name") == "node-limit" for each in policies)
    keys = (*(() if policies else _RANKING), *(() if limited else _LIMITS))
    return [key for key in keys if entry.get(key)]
