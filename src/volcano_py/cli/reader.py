"""Reads as much of the cluster as the user may, and remembers what was refused."""

import asyncio
import contextlib
import time
from collections.abc import Iterable
from http import HTTPStatus
from typing import Any

from pydantic import ValidationError

from volcano_py.api.base import Json
from volcano_py.api.kinds import Change, Kind
from volcano_py.api.namespace_queue import FEATURE_GATE, NAMESPACE_QUEUE
from volcano_py.cluster.cache import Cluster
from volcano_py.kube.client import ApiError, Client

ASK_FOR_VIEWER = "ask an administrator for the chart's role viewer"


class Reader:
    """Lists a kind in all namespaces, or in the user's own if that is refused or not wanted."""

    def __init__(self, client: Client, namespace: str, *, everywhere: bool = True) -> None:
        self.refused: dict[Kind[Any], ApiError] = {}
        """The kinds that could not be listed as widely as wanted."""
        self.hidden: set[Kind[Any]] = set()
        """Those of them that could not be listed at all."""
        self._client = client
        self._scopes = ("", namespace) if everywhere else (namespace,)

    async def items(self, kind: Kind[Any], **params: str) -> list[Json]:
        typed = {"apiVersion": kind.api_version, "kind": kind.name}
        for scope in self._scopes if kind.namespaced else ("",):
            try:
                return [typed | item for item in await self._client.items(kind, scope, **params)]
            except ApiError as error:
                dispensable = kind.optional or kind is NAMESPACE_QUEUE
                if error.status == HTTPStatus.NOT_FOUND and dispensable:
                    return []
                if error.status != HTTPStatus.FORBIDDEN:
                    raise
                self.refused[kind] = error
        self.hidden.add(kind)
        return []

    async def changes(self, kinds: Iterable[Kind[Any]]) -> list[Change[Any]]:
        wanted = list(kinds)
        lists = await asyncio.gather(*map(self.items, wanted))
        return [c for pair in zip(wanted, lists, strict=True) for c in as_changes(*pair)]


def as_changes(kind: Kind[Any], items: Iterable[Json]) -> list[Change[Any]]:
    """An object that is unreadable is left out, so that it does not hide the others."""
    changes = []
    for item in items:
        with contextlib.suppress(ValidationError):
            seen = kind.model.model_validate(item)
            changes.append(Change(kind, seen.metadata.key, seen))
    return changes


def cluster_of(changes: Iterable[Change[Any]]) -> Cluster:
    """Have the scheduler's cache work out the gangs and queues that these objects make."""
    cluster = Cluster(feature_gates=(FEATURE_GATE,))
    for change in changes:
        cluster.apply(change)
    cluster.settle(time.time())
    return cluster
