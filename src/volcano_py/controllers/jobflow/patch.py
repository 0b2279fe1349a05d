"""Merges a step's `patch` into its template's spec, by the rules of Volcano's design for it."""

from typing import Any

from volcano_py.api.base import Json

_MERGE_KEYS = {
    "tasks": ("name",),
    "containers": ("name",),
    "initContainers": ("name",),
    "env": ("name",),
    "volumes": ("name", "mountPath"),  # A pod's have a name, and a Job's only a path.
    "volumeMounts": ("mountPath",),
    "ports": ("containerPort",),
    "tolerations": ("key",),
    "hostAliases": ("ip",),
}
"""The lists that are merged entry by entry, and the field that tells their entries apart."""
_ENTRIES_MERGED = ("tasks", "containers", "initContainers")
"""In the other lists, an entry replaces its match whole."""
_REPLACED_WHOLE = (
    "affinity",
    "securityContext",
    "networkTopology",
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
)
_VOLCANO_DEFAULTS = {"queue": "default", "maxRetry": 3}


def patched(spec: Json, patch: Json) -> Json:
    """Neither argument is changed."""
    # Volcano's CRD writes both defaults into every patch. They must not move a step to another
    # queue when its flow is taken over.
    if patch.keys() >= _VOLCANO_DEFAULTS.keys():
        patch = {k: v for k, v in patch.items() if (k, v) not in _VOLCANO_DEFAULTS.items()}
    return _merged_fields(spec, patch)


def _merged_fields(base: Json, patch: Json) -> Json:
    return base | {field: _merged(field, base.get(field), value) for field, value in patch.items()}


def _merged(field: str, base: Any, patch: Any) -> Any:
    if patch is None:  # Go clients write null for what they leave out.
        return base
    if isinstance(base, dict) and isinstance(patch, dict) and field not in _REPLACED_WHOLE:
        return _merged_fields(base, patch)
    if field in _MERGE_KEYS and _is_list_of_objects(base) and _is_list_of_objects(patch):
        return _merged_entries(field, base, patch)
    return patch


def _merged_entries(field: str, base: list[Json], patch: list[Json]) -> list[Json]:
    """A task or a container with no name stands for the one at the same position."""
    entries = list(base)
    positions = {_identity(field, entry): position for position, entry in enumerate(base)}
    for position, entry in enumerate(patch):
        match = positions.get(_identity(field, entry))
        if field in _ENTRIES_MERGED and not entry.get("name"):
            match = position if position < len(base) else None
            entry = {key: value for key, value in entry.items() if key != "name"}
        if match is None:
            entries.append(entry)
        elif field in _ENTRIES_MERGED:
            entries[match] = _merged_fields(entries[match], entry)
        else:
            entries[match] = entry
    return entries


def _identity(field: str, entry: Json) -> str:
    return str([entry.get(key) or "" for key in _MERGE_KEYS[field]])


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(entry, dict) for entry in value)
