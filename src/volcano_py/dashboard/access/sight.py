"""What one user may see, and the masking of everything else in the scheduler's sentences."""

import re
from collections.abc import Set
from dataclasses import dataclass
from typing import Any

from volcano_py.api.base import split_key

OTHER_WORK = "another tenant's work"
OTHER_QUEUE = "another queue"
_OTHER_NAMESPACE = "another namespace"

_NAME = r"[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?"
# The core names work as NAMESPACE/NAME and a queue as queue/NAME or queue/NAMESPACE/NAME. An
# owner's name is free text, so the part after the slash runs to the next space or comma.
_REFERENCE = re.compile(rf"(?<![\w.-])({_NAME})/([^\s,']*[^\s,'.:;)\"])|\bnamespace ({_NAME})")
# These scopes name no tenant. A ResourceQuota in a reason is of the waiting gang's own namespace.
_IMPERSONAL = ("hypernode", "node", "deviceclass", "accelerator", "resourcequota")
_API_VERSION = re.compile(r"v\d+((alpha|beta)\d+)?")
_API_GROUPS = ("apps", "batch", "policy")
# What follows one of these is a gang's own part, a file's path, or a quoted image or label.
_BEFORE_OTHER_SLASHES = ("subgroup ", "/", '"')
_REPEATED = re.compile(rf"({OTHER_WORK}|{OTHER_QUEUE})(?:(?:, | and )\1)+")


@dataclass(frozen=True)
class Sight:
    namespaces: Set[str] | None = None
    """Those whose work the user may see. None for all."""
    queues: Set[str] | None = None
    """The Queues whose names the user may see. None for all."""
    nodes: bool = True
    others: Set[str] = frozenset()
    """The hidden namespaces. They are masked even if named like a harmless scope, as `node`."""

    @property
    def everything(self) -> bool:
        return self.namespaces is None and self.queues is None

    def sees(self, namespace: str) -> bool:
        return self.namespaces is None or namespace in self.namespaces

    def sees_queue(self, name: str) -> bool:
        """A NamespaceQueue belongs to its namespace."""
        if namespace := split_key(name)[0]:
            return self.sees(namespace)
        return self.queues is None or name in self.queues

    def queue(self, name: str) -> str:
        return name if self.sees_queue(name) else OTHER_QUEUE

    def masked(self, value: Any) -> Any:
        """The same JSON, in which no text names what is hidden."""
        if self.everything:
            return value
        if isinstance(value, str):
            return _REPEATED.sub(r"\1", _REFERENCE.sub(self._mask, value))
        if isinstance(value, dict):
            shown = {key: self.masked(inner) for key, inner in value.items()}
            # A field called `queue` holds a queue's name without the prefix `queue/`.
            return shown | ({"queue": self.queue(value["queue"])} if value.get("queue") else {})
        return list(map(self.masked, value)) if isinstance(value, list | tuple) else value

    def _mask(self, found: re.Match[str]) -> str:
        """Whatever is not known to be harmless is masked, such as work of a deleted namespace."""
        scope, name, namespace = found.groups()
        if namespace:
            return _OTHER_NAMESPACE if namespace in self.others else found[0]
        if scope in self.others:
            return OTHER_WORK
        if scope == "queue":
            return found[0] if self.sees_queue(name) else OTHER_QUEUE
        return found[0] if self.sees(scope) or _names_no_work(found) else OTHER_WORK


def _names_no_work(found: re.Match[str]) -> bool:
    scope, name, _ = found.groups()
    is_resource, is_fraction = "." in scope, scope.isdecimal() and name.isdecimal()
    return (
        is_resource
        or is_fraction
        or scope in _IMPERSONAL
        or (scope in _API_GROUPS and _API_VERSION.fullmatch(name) is not None)
        or found.string.endswith(_BEFORE_OTHER_SLASHES, 0, found.start())
    )
