import asyncio
import contextlib
import logging
import os
import signal
import sys
import termios
import time
import tty
from collections.abc import Iterator

import click
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from volcano_py.cli.kubectl import with_client
from volcano_py.cli.live import read_objects
from volcano_py.cli.printing import printable
from volcano_py.cli.screen import draw
from volcano_py.cluster.cache import Cluster
from volcano_py.explanation.overview import Overview
from volcano_py.kube.client import Client
from volcano_py.kube.watches import Watches
from volcano_py.operator.options import FEATURE_GATES

_REFRESH_SECONDS = 1
_TROUBLE_SHOWN_SECONDS = 5


@click.command("top")
@with_client
async def command(client: Client) -> None:
    """Watch queues, waiting gangs and accelerators by node. q quits.

    Into a pipe or a file, it prints them once.
    """
    cluster, console = Cluster(feature_gates=FEATURE_GATES), Console()
    if console.is_interactive:
        await _watch(client, cluster, console)
        return
    for change in await read_objects(client, cluster.handlers):
        cluster.apply(change)
    cluster.settle(now := time.time())
    for line in draw(Overview(cluster), now, console.width, None):
        click.echo(line.plain)


async def _watch(client: Client, cluster: Cluster, console: Console) -> None:
    watches = Watches(client)
    for kind in cluster.handlers:
        watches.subscribe(kind, cluster.apply)
    await client.get("/version")  # A watch would wait for a server that is not there.
    await watches.check()
    footer, leave = _Footer(), asyncio.Event()
    logging.getLogger().addHandler(footer)
    async with asyncio.TaskGroup() as tasks:
        watching = tasks.create_task(watches.run())
        with _quitting_on_q(leave), Live(console=console, screen=True, auto_refresh=False) as live:
            while not leave.is_set():
                width, height = console.size
                synced = all(informer.synced.is_set() for informer in watches.informers.values())
                lines = [Text("Reading the cluster...")]
                if synced:
                    cluster.settle(now := time.time())
                    lines = draw(Overview(cluster), now, width, max(1, height - 1))
                lines += [Text()] * (height - 1 - len(lines))
                live.update(Group(*lines, footer.line(watches)), refresh=True)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(leave.wait(), _REFRESH_SECONDS if synced else 0.1)
        watching.cancel()


class _Footer(logging.Handler):
    """Takes the warnings of the watches, which would otherwise be written across the screen."""

    _last: logging.LogRecord | None = None

    def emit(self, record: logging.LogRecord) -> None:
        self._last = record

    def line(self, watches: Watches) -> Text:
        text, style = "q quits; `volcano-py explain NAME` says more", "dim"
        if self._last and time.time() - self._last.created < _TROUBLE_SHOWN_SECONDS:
            text, style = f"May be out of date: {self._last.getMessage()}", "bold red"
        elif stuck := watches.stuck():
            text, style = f"May be out of date: no news of {stuck[0]}", "bold red"
        return Text(printable(text), style, no_wrap=True, overflow="ellipsis")


@contextlib.contextmanager
def _quitting_on_q(leave: asyncio.Event) -> Iterator[None]:
    loop, keyboard = asyncio.get_running_loop(), sys.stdin.fileno()
    with contextlib.ExitStack() as undo:
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, leave.set)
        if sys.stdin.isatty():

            def read() -> None:
                if not (keys := os.read(keyboard, 64)) or b"q" in keys.lower():
                    leave.set()

            undo.callback(
                termios.tcsetattr, keyboard, termios.TCSADRAIN, termios.tcgetattr(keyboard)
            )
            undo.callback(loop.remove_reader, keyboard)
            tty.setcbreak(keyboard)
            loop.add_reader(keyboard, read)
            # The loop has made it non-blocking, and the screen shares that flag.
            os.set_blocking(keyboard, True)
        yield
