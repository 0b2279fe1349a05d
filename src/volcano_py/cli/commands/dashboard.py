import asyncio
import gc
import ipaddress
import signal
from dataclasses import replace
from pathlib import Path

import click
import uvloop
from aiohttp import web

from volcano_py.cli import kubectl, parameters
from volcano_py.cli.live import read_settings, with_config
from volcano_py.dashboard.access.users import KeyGate, TokenGate
from volcano_py.dashboard.server import Dashboard
from volcano_py.dashboard.source import WatchedCluster
from volcano_py.errors import UserError
from volcano_py.kube.client import Client
from volcano_py.kube.credentials import Credentials
from volcano_py.operator.logs import configure_logs
from volcano_py.operator.options import Address
from volcano_py.simulation.snapshot import Snapshot, load

_SHUTDOWN_SECONDS = 2


@click.command("dashboard", context_settings={"show_default": True})
@click.option(
    "--listen-address",
    "address",
    type=parameters.address,
    default="127.0.0.1:8090",
    metavar="HOST:PORT",
    help="On loopback, unless with --login. Port 0 takes a free one.",
)
@click.option("--snapshot", type=parameters.FILE, help="Show this saved cluster.")
@click.option(
    "--scheduler-conf", metavar="PRESET|FILE", help="Else the installed or recorded config."
)
@click.option(
    "--feature-gates",
    "gates",
    type=parameters.feature_gates,
    metavar="NAME=true,...",
    help="The scheduler's. Else those of the chart's release.",
)
@click.option(
    "--scheduler-name",
    "names",
    type=parameters.scheduler_name,
    multiple=True,
    metavar="NAME",
    help="The scheduler's. Repeatable. Else those of the chart's release.",
)
@click.option(
    "--login", is_flag=True, help="Serve many users, each with a Kubernetes token and its rights."
)
@click.option(
    "--token-header",
    default="Authorization",
    metavar="NAME",
    help="With --login, the header in which an SSO proxy passes the user's token.",
)
@click.option(
    "--host",
    "hosts",
    multiple=True,
    metavar="NAME",
    help="A host name under which browsers reach it, besides localhost. Repeatable.",
)
@click.option("--lazy", is_flag=True, help="Read the cluster only once somebody looks.")
@click.option("--log-level", type=click.Choice(["debug", "info", "warning"]), default="info")
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text")
@kubectl.connection_options
def command(
    address: Address,
    snapshot: Path | None,
    scheduler_conf: str | None,
    gates: frozenset[str] | None,
    names: tuple[str, ...],
    login: bool,
    token_header: str,
    hosts: tuple[str, ...],
    lazy: bool,
    log_level: str,
    log_format: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Show the cluster in a browser: jobs, queues, a map, a timeline, dry runs and usage."""
    if login and snapshot:
        raise click.UsageError("--login needs a cluster to check tokens, so not --snapshot")
    if not login and not _is_loopback(address.host):
        raise click.UsageError(
            "without --login it acts with your own rights, so it listens only on loopback, "
            f"such as 127.0.0.1:{address.port}"
        )
    configure_logs(log_format, log_level)
    hosts = (*hosts, address.host)

    async def show_snapshot(path: Path) -> None:
        gate = KeyGate(None)
        source = WatchedCluster(with_config(load(path), scheduler_conf), path.name)
        await _serve(Dashboard(source, gate), address, hosts, gate.key)

    async def show_cluster(credentials: Credentials) -> None:
        async with Client(credentials) as client, asyncio.TaskGroup() as tasks:

            async def settings() -> Snapshot:
                found = await read_settings(client, scheduler_conf)
                return replace(
                    found,
                    scheduler_names=names or found.scheduler_names,
                    feature_gates=found.feature_gates if gates is None else tuple(gates),
                )

            await client.get("/version")  # A watch would wait for a server that is not there.
            source = WatchedCluster(await settings(), credentials.server, client)
            watches = source.watch(client)
            await watches.check()
            gate = TokenGate(client) if login else KeyGate(client)
            dashboard = Dashboard(source, gate, token_header)

            async def follow() -> None:
                if lazy:
                    await dashboard.visited.wait()
                await source.follow(client, watches, settings)

            following = tasks.create_task(follow())
            await _serve(dashboard, address, hosts, gate.key if isinstance(gate, KeyGate) else None)
            following.cancel()

    uvloop.run(
        show_snapshot(snapshot) if snapshot else show_cluster(Credentials(kubeconfig, context))
    )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


async def _serve(
    dashboard: Dashboard, address: Address, hosts: tuple[str, ...], key: str | None
) -> None:
    """Return on Ctrl-C or SIGTERM."""
    # Python's default would walk the whole cache again and again while it is being filled.
    gc.set_threshold(50_000, 20, 100)
    stop, app = asyncio.Event(), dashboard.application(hosts)
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=_SHUTDOWN_SECONDS)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host or None, address.port).start()
        except OSError as error:
            problem = f"cannot listen on port {address.port}: {error.strerror}"
            raise UserError(f"{problem}; choose another with --listen-address") from error
        host = f"[{address.host}]" if ":" in address.host else address.host or "localhost"
        url = f"http://{host}:{runner.addresses[0][1]}/"
        click.echo(f"The dashboard is at {url}" + (f"#key={key}" if key else ""))
        await stop.wait()
    finally:
        await runner.cleanup()
