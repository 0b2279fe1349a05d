"""Turns lists and watch events of one kind, in any interleaving, into an ordered run of changes."""

import asyncio
from collections.abc import Callable
from typing import Any, Generic, cast

from pydantic import BaseModel, Field, ValidationError

from volcano_py import metrics
from volcano_py.api.base import Json, object_key
from volcano_py.api.kinds import Change, Kind, T
from volcano_py.api.pod import POD
from volcano_py.api.salvage import salvage_pod
from volcano_py.errors import UserError, first_problem
from volcano_py.kube.client import PAGE_SIZE, ApiError, Client
from volcano_py.kube.decoding import decode
from volcano_py.kube.discovery import list_page
from volcano_py.kube.events import Events
from volcano_py.kube.faults import report_fault
from volcano_py.kube.involved import InvolvedObject


class _PageMetadata(BaseModel):
    version: int = Field(alias="resourceVersion")
    next_page: str = Field("", alias="continue")


class _Page(BaseModel, Generic[T]):
    metadata: _PageMetadata
    items: list[T]


class Mirror(Generic[T]):
    """Keeps only each object's version. Subscribers keep what they need of the objects."""

    def __init__(self, kind: Kind[T], client: Client) -> None:
        self.kind = kind
        self.subscribers: list[Callable[[Change[T]], None]] = []
        self.events: Events | None = None
        """If set, an object that cannot be read gets an Event."""
        self._client = client
        self._page_model: type[_Page[T]] = _Page[kind.model]  # type: ignore[name-defined]
        self._versions: dict[str, int] = {}
        self._listed_version = 0
        self._deleted_while_listing: set[str] = set()
        self._listing = asyncio.Lock()

    def __len__(self) -> int:
        return len(self._versions)

    def observe(self, seen: T, *, deleted: bool = False) -> None:
        """Take a watch event, unless a list has already told of something newer."""
        version = int(seen.metadata.resource_version)
        if version > self._listed_version:
            self._publish(seen.metadata.key, version, None if deleted else seen)

    def observe_raw(self, raw: Json, *, deleted: bool = False) -> None:
        if seen := self._parse(raw):
            self.observe(seen, deleted=deleted)
        elif (version := int(raw["metadata"]["resourceVersion"])) > self._listed_version:
            self._publish(_key_of(raw), version, None)

    async def relist(self, namespace: str = "") -> int:
        """Publish how a consistent list differs from what we knew, and give its version."""
        async with self._listing:
            self._deleted_while_listing.clear()
            newest = max(self._listed_version, max(self._versions.values(), default=0))
            present: set[str] = set()
            params = {"limit": str(PAGE_SIZE)}
            while True:
                page = self._parse_page(await list_page(self._client, self.kind, namespace, params))
                if page.metadata.version < newest:
                    # etcd was restored from a backup, so our versions mean nothing now.
                    self._versions = dict.fromkeys(self._versions, 0)
                    newest = 0
                for item in page.items:
                    key = item.metadata.key
                    present.add(key)
                    if key not in self._deleted_while_listing:
                        self._publish(key, int(item.metadata.resource_version), item)
                if not page.metadata.next_page:
                    break
                params["continue"] = page.metadata.next_page
            self._listed_version = page.metadata.version
            for key in sorted(self._versions.keys() - present):
                self._publish(key, self._listed_version, None)
            return self._listed_version

    def clear(self) -> None:
        """Publish the deletion of everything, since the kind itself is gone."""
        for key, version in list(self._versions.items()):
            self._publish(key, version + 1, None)

    def _publish(self, key: str, version: int, seen: T | None) -> None:
        if version <= self._versions.get(key, 0):
            return
        if seen is not None:
            self._versions[key] = version
        else:
            if self._listing.locked():
                self._deleted_while_listing.add(key)
            if self._versions.pop(key, None) is None:
                return
        change = Change(self.kind, key, seen)
        for subscriber in self.subscribers:
            try:
                subscriber(change)
            except Exception as error:  # The other subscribers and the watch must go on.
                self._report(key, seen.metadata.uid if seen else "", error)

    def _parse_page(self, body: bytes) -> _Page[T]:
        try:
            return self._page_model.model_validate_json(body)
        except ValidationError:
            pass
        try:
            page = decode(body)
            readable = [item for raw in page["items"] or () if (item := self._parse(raw))]
            return self._page_model(metadata=page["metadata"], items=readable)
        except (ValueError, KeyError) as error:
            raise ApiError(0, f"the list of {self.kind} is unreadable: {body[:80]!r}") from error

    def _parse(self, raw: Json) -> T | None:
        try:
            return self.kind.model.model_validate(raw)
        except ValidationError as error:
            problem = first_problem(error)
        self._report(_key_of(raw), raw["metadata"].get("uid", ""), UserError(problem))
        metrics.UNREADABLE_OBJECTS.labels(str(self.kind)).inc()
        # A pod that we took for deleted would have its room given to another.
        return cast(T | None, salvage_pod(raw, problem)) if self.kind is POD else None

    def _report(self, key: str, uid: str, error: Exception) -> None:
        report_fault("read", InvolvedObject(self.kind, key, uid), error, self.events)


def _key_of(raw: dict[str, Any]) -> str:
    return object_key(raw["metadata"].get("namespace", ""), raw["metadata"]["name"])
