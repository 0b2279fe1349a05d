"""Blocking access to objects of any kind, for code that reads as a script."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import uvloop

from volcano_py.api.base import Json, Object
from volcano_py.api.kinds import Kind
from volcano_py.errors import UserError, suggest
from volcano_py.kube.client import ApiError, Client
from volcano_py.kube.credentials import Credentials
from volcano_py.kube.decoding import decode

AnyKind: TypeAlias = str | Kind[Any]
"""A Kind, or a name that kubectl takes: `pod`, `pods`, `pg`, `jobs.batch`."""

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_CONCURRENT_REQUESTS = 32


class Api:
    """Runs the operator's own client on a thread."""

    def __init__(self, kubeconfig: Path) -> None:
        async def connect() -> Client:
            return Client(Credentials(str(kubeconfig)))

        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.client = self.run(connect())
        self._kinds: dict[str, Kind[Any]] = {}

    def close(self) -> None:
        self.run(self.client.__aexit__())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def run(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        """Wait for work that uses `client`."""
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C.

    def each(
        self, request: Callable[[_Item], Awaitable[_Result]], items: Iterable[_Item]
    ) -> list[_Result]:
        """Make a request for every item, several at a time. The answers keep the items' order."""
        numbered = enumerate(items)
        answers: dict[int, _Result] = {}

        async def work() -> None:
            for number, item in numbered:
                answers[number] = await request(item)

        async def work_together() -> None:
            async with asyncio.TaskGroup() as tasks:
                for _ in range(_CONCURRENT_REQUESTS):
                    tasks.create_task(work())

        try:
            self.run(work_together())
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        return [answers[number] for number in range(len(answers))]

    def request(self, method: str, path: str, body: object = None, **options: Any) -> Json:
        answer: Json = decode(self.run(self.client.request(method, path, body, **options)))
        return answer

    def answers(self, path: str) -> bool:
        try:
            self.run(self.client.request("GET", path))
        except ApiError:
            return False
        return True

    def create(self, manifest: Json, **params: str) -> Json:
        return self.run(self.client.create(self.kind_of(manifest), manifest, **params))

    def create_all(self, manifests: Iterable[Json]) -> list[Json]:
        """Create many objects quickly, in no fixed order."""
        work = [(self.kind_of(manifest), manifest) for manifest in manifests]
        return self.each(lambda item: self.client.create(*item), work)

    def items(self, kind: AnyKind, namespace: str = "", **params: str) -> list[Json]:
        found = self.kind(kind)
        typed = {"apiVersion": found.api_version, "kind": found.name}
        return [typed | item for item in self.run(self.client.items(found, namespace, **params))]

    def kind(self, kind: AnyKind) -> Kind[Any]:
        if isinstance(kind, Kind):
            return kind
        name = kind.lower()
        if name not in self._kinds:
            self.discover()
        if name not in self._kinds:
            raise UserError(f"the cluster has no kind {kind!r}; {suggest(name, self._kinds)}")
        return self._kinds[name]

    def kind_of(self, manifest: Json) -> Kind[Any]:
        return self.kind(f"{manifest['apiVersion']}/{manifest['kind']}")

    def discover(self) -> list[Kind[Any]]:
        """Give the kinds whose objects can be listed and deleted. Built-in ones win a name."""
        groups = self.request("GET", "/apis")["groups"]
        paths = ["/api/v1", *(f"/apis/{v['groupVersion']}" for g in groups for v in g["versions"])]
        self._kinds = {}
        stored = []
        for listing in filter(None, self.each(self.client.find, paths)):
            version = listing["groupVersion"]
            for entry in listing["resources"]:
                if "/" in entry["name"]:
                    continue
                kind = Kind(version, entry["kind"], entry["name"], Object, entry["namespaced"])
                names = [kind.name, kind.plural, *entry.get("shortNames", ())]
                names += [f"{name}.{kind.group}" for name in names if kind.group]
                for name in (*names, f"{version}/{kind.name}"):
                    self._kinds.setdefault(name.lower(), kind)
                if {"list", "delete"} <= set(entry["verbs"]):
                    stored.append(kind)
        return stored
