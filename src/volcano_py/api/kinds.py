"""Kinds of API object, and the one shape in which their changes travel."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar
from urllib.parse import quote

from volcano_py.api.base import Json, Object, OwnerReference, split_key
from volcano_py.errors import UserError

T = TypeVar("T", bound=Object)


class Column(NamedTuple):
    """A column of `kubectl get`."""

    name: str
    path: str
    type: str = "string"
    wide_only: bool = False


AGE = Column("AGE", ".metadata.creationTimestamp", "date")


@dataclass(frozen=True)
class Definition:
    """What a CustomResourceDefinition says beyond the model's schema."""

    short_names: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()
    status_subresource: bool = True


@dataclass(frozen=True, eq=False)
class Kind(Generic[T]):
    api_version: str
    name: str
    plural: str
    model: type[T]
    namespaced: bool = True
    definition: Definition | None = None
    """Set on the kinds whose CRD we ship."""
    high_volume: bool = False
    """Too busy for kopf's handlers, although it is one of ours."""
    optional: bool = False
    """A cluster that does not serve it simply has no such objects."""

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def version(self) -> str:
        return self.api_version.rpartition("/")[2]

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        """Raises a UserError for a name that would lead to another object's path."""
        root = "/apis" if self.group else "/api"
        scope = f"namespaces/{_segment(namespace)}" if namespace and self.namespaced else ""
        parts = (root, self.api_version, scope, self.plural, _segment(name), subresource)
        return "/".join(filter(None, parts))

    def path_of(self, key: str, subresource: str = "") -> str:
        namespace, name = split_key(key)
        if not name or (namespace and not self.namespaced):
            raise UserError(f"{key!r} cannot be the name of a {self.name}")
        return self.path(namespace, name, subresource)

    def as_controller(self, name: str, uid: str) -> Json:
        """The owner reference by which that object controls another."""
        typed = {"apiVersion": self.api_version, "kind": self.name}
        return {**typed, "name": name, "uid": uid, "controller": True}

    def is_kind_of(self, owner: OwnerReference) -> bool:
        return (owner.api_version, owner.kind) == (self.api_version, self.name)

    def __str__(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural


def _segment(name: str) -> str:
    """The API server decodes a path before it splits it, so quoting a slash would not help."""
    if "/" in name or name in (".", ".."):
        raise UserError(f"{name!r} cannot be the name of an object")
    return quote(name, safe=":")


@dataclass(frozen=True, slots=True)
class Change(Generic[T]):
    """The newest state under a key. A namesake may replace an object with no deletion between."""

    kind: Kind[T]
    key: str
    object: T | None
    """None once it is deleted, or if it is unreadable and no pod."""
