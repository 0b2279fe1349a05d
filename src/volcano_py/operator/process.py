"""One operator process: kopf hosts it, and the chosen roles run inside."""

import asyncio
import itertools
import logging
import signal
from typing import Any

import kopf

from volcano_py.catalogue import definitions
from volcano_py.controllers.base import Controller
from volcano_py.kube.client import Client
from volcano_py.kube.context import Context
from volcano_py.kube.credentials import Credentials
from volcano_py.kube.events import Events
from volcano_py.kube.informer import RelayedInformer
from volcano_py.kube.watches import Watches
from volcano_py.kube.writer import Writer
from volcano_py.operator.options import Options
from volcano_py.operator.probes import serve_probes
from volcano_py.operator.webhook import serve_admission
from volcano_py.schedulers.batch import BatchScheduler
from volcano_py.schedulers.config_file import ConfigFile

# Together inside Kubernetes' default grace period of 30 s.
_BIND_GRACE_SECONDS = 22
_TRAILING_GRACE_SECONDS = 3

log = logging.getLogger(__name__)


async def run_operator(options: Options) -> None:
    """Run until a signal comes. A task that dies ends the process with its error."""
    config = ConfigFile(options.scheduler_conf)
    async with Client(Credentials(options.kubeconfig)) as client:
        await client.get("/version")
        await _Process(options, config, client).run()


class _Process:
    def __init__(self, options: Options, config: ConfigFile, client: Client) -> None:
        self._options = options
        self._client = client
        self._writer = Writer()
        self._watches = Watches(client, options.watch_timeout, relayed=True)
        context = Context(
            client=client,
            watches=self._watches,
            writer=self._writer,
            events=Events(client, self._writer.events),
            scheduler_names=options.scheduler_names,
            feature_gates=options.feature_gates,
            controller_configmap=options.controller_configmap,
        )
        self._registry = kopf.OperatorRegistry()
        self._settings = _kopf_settings(options.watch_timeout)
        self._scheduler = BatchScheduler(context, config) if "batch" in options.roles else None
        self._controllers = _controllers(context) if "controllers" in options.roles else []
        if "webhook" in options.roles:
            serve_admission(options, context, self._registry, self._settings)
        self._stop = asyncio.Event()
        self._ready = False
        self._work: asyncio.Task[None] | None = None

    async def run(self) -> None:
        await self._watches.check()
        self._register_handlers()
        address = self._options.listen_address
        async with serve_probes(address, health=self._health, readiness=self._readiness):
            await kopf.operator(
                registry=self._registry,
                settings=self._settings,
                standalone=True,
                clusterwide=True,
                stop_flag=self._stop,
            )
        if self._work:
            await self._work

    def _health(self) -> list[str]:
        problems = [f"the watch of {kind} is stuck" for kind in self._watches.stuck()]
        if self._scheduler and self._scheduler.stuck:
            problems.append("the scheduling loop is stuck")
        return problems

    def _readiness(self) -> list[str]:
        return [] if self._ready else ["the cache is not synced"]

    def _register_handlers(self) -> None:
        """Only handlers that make kopf write nothing: its own fields would break clients."""

        @kopf.on.login(registry=self._registry)
        async def login(**_: Any) -> kopf.AiohttpSession:
            credentials = self._client.credentials
            session = credentials.session(keep_alive=False)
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
            roles = tasks.create_task(self._run_roles())
            await self._stop.wait()
            self._ready = False
            # Sessions hand over whole gangs, so draining the lane finishes every gang begun.
            roles.cancel()
            await self._drain()
            for task in edge:
                task.cancel()

    async def _run_roles(self) -> None:
        await self._watches.synced()
        self._ready = True
        log.info("ready, with roles %s", ", ".join(sorted(self._options.roles)))
        async with asyncio.TaskGroup() as tasks:
            for controller in self._controllers:
                tasks.create_task(controller.run())
            if self._scheduler:
                tasks.create_task(self._scheduler.run())

    async def _drain(self) -> None:
        writer = self._writer
        for lanes, seconds in (
            ((writer.binds,), _BIND_GRACE_SECONDS),
            ((writer.status, writer.events), _TRAILING_GRACE_SECONDS),
        ):
            try:
                async with asyncio.timeout(seconds):
                    for lane in lanes:
                        await lane.drained()
            except TimeoutError:
                for lane in filter(len, lanes):
                    log.warning("stopping with %d %s writes unsent", len(lane), lane.name)


def _controllers(context: Context) -> list[Controller]:
    return [
        value(context)
        for value in definitions("volcano_py.controllers")
        if isinstance(value, type) and issubclass(value, Controller) and hasattr(value, "name")
    ]


def _kopf_settings(watch_timeout: int) -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.watching.server_timeout = watch_timeout
    settings.watching.client_timeout = 1.25 * watch_timeout + 1
    settings.watching.reconnect_backoff = 0.5
    # kopf must outlast any outage; the informers report one that goes on too long.
    settings.networking.error_backoffs = itertools.repeat(1.0)
    return settings
