"""One operator process: kopf hosts it, and the chosen roles run inside."""

import asyncio
import contextlib
import itertools
import logging
import signal
from functools import partial
from typing import Any, cast

import kopf

from volcano_py.api.namespace_queue import FEATURE_GATE
from volcano_py.kube.client import PAGE_SIZE, Client
from volcano_py.kube.context import Context
from volcano_py.kube.credentials import Credentials
from volcano_py.kube.events import Events
from volcano_py.kube.informer import RelayedInformer
from volcano_py.kube.watches import Watches
from volcano_py.kube.writer import Lane, Writer
from volcano_py.operator.kopf_responses import DecodedResponse
from volcano_py.operator.kopf_watches import outlast_api_errors
from volcano_py.operator.options import Options
from volcano_py.operator.probes import serve_probes
from volcano_py.operator.roles import Leases, Roles
from volcano_py.operator.webhook import serve_admission
from volcano_py.runtime.config_file import ConfigFile

# With the release of a Lease, inside the 30 s that Kubernetes gives by default.
_BIND_GRACE_SECONDS = 20
_TRAILING_GRACE_SECONDS = 3
_HAND_OVER_SECONDS = 2

log = logging.getLogger(__name__)


async def run_operator(options: Options) -> None:
    """Run until a signal comes. A task that dies ends the process with its error."""
    tenants = "batch" in options.roles and FEATURE_GATE in options.feature_gates
    config = ConfigFile(options.scheduler_conf, agent="agent" in options.roles, tenants=tenants)
    credentials = Credentials(options.kubeconfig)
    # Only a leader may write, except to Leases and Events, which go through this client.
    async with Client(credentials) as unguarded:
        await unguarded.get("/version")
        leases = Leases(options, unguarded)
        async with Client(credentials, leases.may_write if leases.used else None) as client:
            await _Process(options, config, client, unguarded, leases).run()


class _Process:
    """Starts the watches, the writer and the roles under kopf, and stops them in order."""

    def __init__(
        self,
        options: Options,
        config: ConfigFile,
        client: Client,
        events_client: Client,
        leases: Leases,
    ) -> None:
        self._options = options
        self._leases = leases
        self._client = client
        self._writer = Writer()
        events = Events(events_client, self._writer.events)
        self._watches = Watches(client, options.watch_timeout, relayed=True, events=events)
        context = Context(
            client=client,
            watches=self._watches,
            writer=self._writer,
            events=events,
            scheduler_names=options.scheduler_names,
            feature_gates=options.feature_gates,
            controller_configmap=options.controller_configmap,
            accounting=options.accounting,
            usage_retention_days=options.usage_retention_days,
        )
        self._registry = kopf.OperatorRegistry()
        self._settings = _kopf_settings(options.watch_timeout)
        self._roles = Roles(options, context, config, leases)
        self._webhook = None
        if "webhook" in options.roles:
            self._webhook = serve_admission(options, context, self._registry, self._settings)
        self._stop = asyncio.Event()
        self._ready = False
        self._work: asyncio.Task[None] | None = None

    async def run(self) -> None:
        await self._watches.check()
        self._register_handlers()
        outlast_api_errors()
        address = self._options.listen_address
        async with serve_probes(address, health=self._health, readiness=self._readiness):
            await kopf.operator(
                registry=self._registry,
                settings=self._settings,
                standalone=True,
                # Or kopf looks up the user's name, and a container's user may have none.
                identity=cast(Any, "volcano-py"),
                clusterwide=True,
                stop_flag=self._stop,
            )
        if self._work:
            await self._work

    def _health(self) -> list[str]:
        problems = [f"the watch of {kind} is stuck" for kind in self._watches.stuck()]
        if self._roles.loop and self._roles.loop.stuck:
            problems.append("the scheduling loop is stuck")
        return problems

    def _readiness(self) -> list[str]:
        if not self._ready:
            return ["the cache is not synced"]
        if self._webhook and not self._webhook.listening:
            return ["the webhook does not listen yet"]
        return []

    def _register_handlers(self) -> None:
        """Only handlers that make kopf write nothing: its own fields would break clients."""

        @kopf.on.login(registry=self._registry)
        async def login(**_: Any) -> kopf.AiohttpSession:
            credentials = self._client.credentials
            session = credentials.session(keep_alive=False, response_class=DecodedResponse)
            return kopf.AiohttpSession(server=credentials.server, aiohttp_session=session)

        @kopf.on.startup(registry=self._registry)
        async def start(**_: Any) -> None:
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, self._stop.set)
            self._work = asyncio.create_task(self._serve())
            self._work.add_done_callback(lambda _: self._stop.set())

        @kopf.on.cleanup(registry=self._registry)
        async def finish(**_: Any) -> None:
            self._stop.set()
            if self._work:
                await asyncio.wait([self._work])

        for informer in self._watches.informers.values():
            if isinstance(informer, RelayedInformer):
                self._relay_events(informer)

    def _relay_events(self, informer: RelayedInformer[Any]) -> None:
        kind = informer.kind

        @kopf.on.event(kind.group, kind.version, kind.plural, id=str(kind), registry=self._registry)
        async def relay(event: Any, **_: Any) -> None:
            informer.relay(event["type"], event["object"])

    async def _serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            edge = [tasks.create_task(self._watches.run()), tasks.create_task(self._writer.run())]
            renewals: list[asyncio.Task[None]] = []
            self._leases.renew = lambda lease: renewals.append(tasks.create_task(lease.keep()))
            roles = tasks.create_task(self._run_roles())
            await self._stop.wait()
            log.info("stopping")
            self._ready = False
            roles.cancel()
            await asyncio.wait([roles])
            finished = await self._finish_writes()
            for task in renewals:
                task.cancel()
            if finished:  # Else a write may yet land, and the successor must wait for it.
                self._make_way()
                await self._leases.release()
            await _drain(self._writer.events, _HAND_OVER_SECONDS + _TRAILING_GRACE_SECONDS)
            for task in edge:
                task.cancel()

    async def _run_roles(self) -> None:
        await self._watches.synced()
        self._ready = True
        log.info("ready, with roles %s", ", ".join(sorted(self._options.roles)))
        await self._roles.run()

    def _make_way(self) -> None:
        """A flood of Events would slow the successor. They trickle behind a status write."""
        if self._leases.used:
            self._writer.status.submit("hand-over", partial(asyncio.sleep, _HAND_OVER_SECONDS))

    async def _finish_writes(self) -> bool:
        """Sessions hand over whole gangs, so draining the binds finishes every gang begun."""
        writer = self._writer
        if self._leases.used and self._roles.loop:
            self._roles.loop.withdraw_plans()
        bound = await _drain(writer.binds, _BIND_GRACE_SECONDS)
        if self._leases.used:
            writer.status.cancel_all()  # The successor works it out anew.
        return await _drain(writer.status, _TRAILING_GRACE_SECONDS) and bound


async def _drain(lane: Lane, seconds: float) -> bool:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(lane.drained(), seconds)
    if len(lane):
        log.warning("stopping with %d %s writes unsent", len(lane), lane.name)
    return not len(lane)


def _kopf_settings(watch_timeout: int) -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.watching.chunk_size = PAGE_SIZE
    settings.watching.server_timeout = watch_timeout
    settings.watching.client_timeout = 1.25 * watch_timeout + 1
    settings.watching.reconnect_backoff = 0.5
    # kopf must outlast any outage; the informers report one that goes on too long.
    settings.networking.error_backoffs = itertools.repeat(1.0)
    return settings
