"""Keeps the HyperNodes of each discovery source equal to what the source finds."""

import asyncio
import base64
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass

from volcano_py.api.base import Json, split_key
from volcano_py.api.duration import parse_duration
from volcano_py.api.hypernode import HYPER_NODE, SOURCE_LABEL, HyperNode
from volcano_py.api.unwatched import CONFIG_MAP, SECRET
from volcano_py.controllers.base import Controller
from volcano_py.controllers.settings import read
from volcano_py.controllers.topology.node_labels import watch_node_labels
from volcano_py.controllers.topology.settings import CONFIG_KEY, Source, enabled_sources
from volcano_py.controllers.topology.sources import LABEL, discoverers
from volcano_py.errors import UserError
from volcano_py.kube.client import ApiError
from volcano_py.kube.context import Context
from volcano_py.kube.involved import InvolvedObject
from volcano_py.kube.watches import Store

_POLL_SECONDS = 3
_GATHER_SECONDS = 0.5
_REMOTE_GATHER_SECONDS = 30
_RETRY_SECONDS = 30
_DISCOVERY_TIMEOUT_SECONDS = 300

log = logging.getLogger(__name__)


@dataclass
class _Run:
    """An enabled source."""

    settings: Source
    due: float = 0.0
    found: dict[str, HyperNode] | None = None
    """Its last good answer."""


class Discovery(Controller):
    name = "HyperNode discovery"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._discoverers = discoverers()
        self._runs: dict[str, _Run] = {}
        self._config_text = ""
        self._config_map: InvolvedObject | None = None
        self._complaints: dict[str, str] = {}
        self._hypernodes = Store(context.watches, HYPER_NODE, self._on_hypernode)
        self._nodes = watch_node_labels(context.watches, self._on_node)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(super().run())
            # Polled, so that it takes no right to list or watch ConfigMaps.
            while True:
                await self._reload()
                await asyncio.sleep(_POLL_SECONDS)

    async def reconcile(self, key: str) -> None:
        if (run := self._runs.get(key)) and run.due <= time.monotonic():
            await self._refresh(key, run)
        if run and self._runs.get(key) is run:
            self.queue.add_after(key, run.due - time.monotonic())
            if run.found is not None:
                await self._apply(key, run.found)

    def _on_node(self, came_or_went: bool) -> None:
        for name, run in self._runs.items():
            if name == LABEL or came_or_went:
                self._hasten(
                    name, run, _GATHER_SECONDS if name == LABEL else _REMOTE_GATHER_SECONDS
                )

    def _on_hypernode(self, old: HyperNode | None, new: HyperNode | None) -> None:
        if old and (source := _source_of(old)) in self._runs:
            self.queue.add_after(source, _GATHER_SECONDS)

    def _hasten(self, name: str, run: _Run, seconds: float) -> None:
        run.due = min(run.due, time.monotonic() + seconds)
        self.queue.add_after(name, seconds)

    async def _reload(self) -> None:
        """A config that cannot be read leaves the last good one in force."""
        key = self.context.controller_configmap
        try:
            found = await self.context.client.find(CONFIG_MAP.path_of(key))
            self._config_map = (
                InvolvedObject(CONFIG_MAP, key, found["metadata"]["uid"]) if found else None
            )
            text = (found or {}).get("data", {}).get(CONFIG_KEY, "")
            if text != self._config_text:
                sources = enabled_sources(text, self._discoverers)
                self._config_text = text
                self._runs = {name: _Run(settings) for name, settings in sources.items()}
                log.info("HyperNode discovery sources: %s", ", ".join(sources) or "none")
                for name in sources:
                    self.queue.add(name)
            self._complaints.pop("", None)
        except UserError as error:
            if not (isinstance(error, ApiError) and error.transient):
                self._complain("", "InvalidConfig", f"ConfigMap {key}: {error}")

    async def _refresh(self, name: str, run: _Run) -> None:
        interval = parse_duration(run.settings.interval)
        run.due = time.monotonic() + interval
        try:
            async with asyncio.timeout(_DISCOVERY_TIMEOUT_SECONDS):
                run.found = await self._discover(run)
            self._complaints.pop(name, None)
        except Exception as error:  # A discoverer may be anyone's code.
            cause = error if isinstance(error, UserError) else repr(error)
            self._complain(name, "DiscoveryFailed", f"source {name} changed nothing: {cause}")
            run.due = time.monotonic() + min(interval, _RETRY_SECONDS)

    async def _discover(self, run: _Run) -> dict[str, HyperNode]:
        settings, source = run.settings, run.settings.source
        manifests = await self._discoverers[source](
            config=settings.config or {},
            credentials=await self._credentials(settings),
            nodes=dict(self._nodes),
            existing=[_manifest(seen, source) for seen in self._owned(source).values()],
        )
        # A fabric manager that is starting up says nothing, and so does a misspelt label.
        if not manifests and (source != LABEL or run.found is None):
            raise UserError("it found no node")
        found = {h.metadata.name: h for h in (read(HyperNode, manifest) for manifest in manifests)}
        if taken := found.keys() & self._hypernodes.keys() - self._owned(source).keys():
            label = f"{SOURCE_LABEL}={source}"
            raise UserError(f"HyperNode {min(taken)} exists without the label {label}")
        return found

    async def _credentials(self, settings: Source) -> dict[str, str]:
        """Read each time, so that a rotated Secret needs no restart."""
        if not settings.credentials:
            return {}
        reference = settings.credentials.secret_ref
        namespace = reference.namespace or split_key(self.context.controller_configmap)[0]
        secret = await self.context.client.find(SECRET.path(namespace, reference.name))
        if secret is None:
            raise UserError(f"Secret {namespace}/{reference.name} does not exist")
        data = secret.get("data", {})
        return {key: base64.b64decode(data[key]).decode(errors="replace") for key in data}

    async def _apply(self, source: str, found: Mapping[str, HyperNode]) -> None:
        """Deletions come last, so that a failure on the way loses no domain."""
        client, owned = self.context.client, self._owned(source)
        for name, wanted in found.items():
            body = _manifest(wanted, source)
            if name not in self._hypernodes:
                await client.create(HYPER_NODE, body)
            elif (seen := owned.get(name)) and _differs(seen, wanted):
                body["metadata"]["resourceVersion"] = seen.metadata.resource_version
                body["spec"].setdefault("tierName", None)
                await client.patch(HYPER_NODE.path_of(name), body)
        for name in sorted(owned.keys() - found.keys()):
            await client.delete(HYPER_NODE.path_of(name), owned[name].metadata.uid)

    def _owned(self, source: str) -> dict[str, HyperNode]:
        return {name: seen for name, seen in self._hypernodes.items() if _source_of(seen) == source}

    def _complain(self, topic: str, reason: str, message: str) -> None:
        """Say it once, until it is put right or changes."""
        if self._complaints.get(topic) != message:
            self._complaints[topic] = message
            log.warning("%s", message)
            if self._config_map:
                self.context.events.warning(self._config_map, reason, message)


def _source_of(hypernode: HyperNode) -> str:
    return hypernode.metadata.labels.get(SOURCE_LABEL, "")


def _manifest(hypernode: HyperNode, source: str) -> Json:
    labels = hypernode.metadata.labels | {SOURCE_LABEL: source}
    metadata = {"name": hypernode.metadata.name, "labels": labels}
    return {"metadata": metadata, "spec": hypernode.spec.wire()}


def _differs(seen: HyperNode, wanted: HyperNode) -> bool:
    labelled = wanted.metadata.labels.items() <= seen.metadata.labels.items()
    return not labelled or seen.spec.model_dump() != wanted.spec.model_dump()
