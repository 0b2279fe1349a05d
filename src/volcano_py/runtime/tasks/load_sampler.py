"""Reads the load of the nodes from Prometheus, for the plugins usage and rescheduling."""

import asyncio
import logging
import math
import ssl
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import aiohttp
from pydantic import BaseModel, ValidationError

from volcano_py.api.node import NODE
from volcano_py.errors import UserError
from volcano_py.kube.context import Context
from volcano_py.kube.replies import read_reply
from volcano_py.runtime.tasks.base import BackgroundTask, Callback
from volcano_py.runtime.tasks.node_addresses import NodeAddresses
from volcano_py.scheduling.framework.metrics_source import MetricsSource
from volcano_py.scheduling.plugins.node_load.source import LoadAware, Samples
from volcano_py.scheduling.scheduler import Scheduler

# Idle time over all time, since a plain rate is too low while the history is shorter than WINDOW.
_CPU = (
    '1 - sum by (instance) (rate(node_cpu_seconds_total{mode="idle"}[WINDOW]))'
    " / sum by (instance) (rate(node_cpu_seconds_total[WINDOW]))"
)
# The divisor is an instant value, so a node whose exporter has gone silent drops out.
_MEMORY = (
    "1 - avg by (instance) (avg_over_time(node_memory_MemAvailable_bytes[WINDOW]))"
    " / avg by (instance) (node_memory_MemTotal_bytes)"
)
_TICK_SECONDS = 1
_TIMEOUT_SECONDS = 20
_FIRST_WAIT_SECONDS = 3
_MAX_BYTES = 32 << 20

log = logging.getLogger(__name__)


class _Series(BaseModel):
    metric: dict[str, str]
    value: tuple[float, float]


class _Vector(BaseModel):
    result: list[_Series]


class _Reply(BaseModel):
    data: _Vector


class LoadSampler(BackgroundTask):
    """After a failure the plugins keep their samples, until those go stale."""

    name = "load sampler"

    def __init__(self, context: Context, post: Callable[[Callback], None]) -> None:
        super().__init__(context, post)
        self._source: MetricsSource | None = None
        self._windows: list[float] = []
        self._next_request = 0.0
        self._complaint = ""
        self._addresses = NodeAddresses()
        context.watches.subscribe(NODE, self._addresses.apply)

    async def prepare(self, scheduler: Scheduler) -> None:
        """A backlog is placed in the first session, which should not be blind to the load."""
        self._look(scheduler)
        for callback in await self._fetch(_FIRST_WAIT_SECONDS):
            callback(scheduler)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self.post(self._look)
            if time.monotonic() >= self._next_request:
                for callback in await self._fetch(_TIMEOUT_SECONDS):
                    self.post(callback)

    def _look(self, scheduler: Scheduler) -> None:
        source = scheduler.config.metrics
        windows = sorted({plugin.window for plugin in scheduler.policy.having(LoadAware)})
        if (source, windows) != (self._source, self._windows):
            self._source, self._windows, self._next_request = source, windows, 0

    async def _fetch(self, patience: float) -> list[Callback]:
        source, windows = self._source, self._windows
        if source is None or not windows:
            return []
        self._next_request = time.monotonic() + source.pause
        try:
            async with asyncio.timeout(patience):
                found = {window: await read_samples(source, window) for window in windows}
        except (UserError, TimeoutError) as error:
            self._complain(str(error) or f"no answer within {patience} s")
            return []
        return [partial(self._hand_over, *each, time.time()) for each in found.items()]

    def _hand_over(self, window: float, samples: Samples, now: float, scheduler: Scheduler) -> None:
        scheduler.cluster.settle(now)
        known = self._addresses.by_node(samples)
        blind = scheduler.cluster.nodes.by_name and not known
        self._complain("no series has a node's name or address as its `instance`" if blind else "")
        for plugin in scheduler.policy.having(LoadAware):
            if plugin.window == window:
                plugin.take(known, now)

    def _complain(self, complaint: str) -> None:
        if complaint and complaint != self._complaint:
            log.warning("cannot read the load of the nodes from Prometheus: %s", complaint)
        self._complaint = complaint


async def read_samples(source: MetricsSource, window: float) -> Samples:
    """Two queries serve all nodes. An `instance` that lacks either figure is left out."""
    async with _session(source) as session:
        cpu, memory = [
            await _query(session, source, query.replace("WINDOW", f"{math.ceil(window)}s"))
            for query in (_CPU, _MEMORY)
        ]
    return {name: (cpu[name], memory[name]) for name in cpu.keys() & memory.keys()}


def _session(source: MetricsSource) -> aiohttp.ClientSession:
    """The files are read on each poll, since the kubelet renews mounted tokens and Secrets."""
    headers = {}
    trust: ssl.SSLContext | bool = not source.tls.skip_verify
    if source.token_file:
        try:
            token = Path(source.token_file).read_text("utf-8-sig").strip()
        except (OSError, ValueError) as error:
            raise UserError(f"metrics.bearerTokenFile {source.token_file}: {error}") from error
        headers["Authorization"] = f"Bearer {token}"
    if trust and source.tls.ca_file:
        try:
            trust = ssl.create_default_context(cafile=source.tls.ca_file)
        except (OSError, ValueError) as error:
            raise UserError(f"metrics.tls.caFile {source.tls.ca_file}: {error}") from error
        trust.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # The CA may be an intermediate.
    return aiohttp.ClientSession(headers=headers, connector=aiohttp.TCPConnector(ssl=trust))


async def _query(
    session: aiohttp.ClientSession, source: MetricsSource, query: str
) -> dict[str, float]:
    url = f"{source.address}/api/v1/query"
    try:
        async with session.get(url, params={"query": query}, allow_redirects=False) as response:
            body = await read_reply(response, "the server", _MAX_BYTES)
        result = _Reply.model_validate_json(body).data.result
    except ValidationError as error:
        raise UserError("its reply is not the result of a query") from error
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise UserError(str(error) or type(error).__name__) from error
    return {
        series.metric.get("instance", ""): min(max(series.value[1], 0), 1)
        for series in result
        if math.isfinite(series.value[1])
    }
