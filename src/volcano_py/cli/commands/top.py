import asyncio
import contextlib
import logging
import os
import signal
import sys
import termios
import time
import tty
from collections.abc import Callable, Coroutine, Iterator
from http import HTTPStatus
from typing import Any

import click
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from volcano_py.cli.kubectl import with_client
from volcano_py.cli.line import read_line, what_is_left_out
from volcano_py.cli.live import empty_cache, read_objects
from volcano_py.cli.printing import printable, warn
from volcano_py.cli.reader import Reader
from volcano_py.cli.screen import draw, draw_line
from volcano_py.explanation.overview import Overview
from volcano_py.kube.client import ApiError, Client
from volcano_py.kube.watches import Watches

_FIRST_REFRESH_SECONDS = 0.1
_REFRESH_SECONDS = 1
_POLL_SECONDS = 5
_TROUBLE_SHOWN_SECONDS = 5

_Frame = Callable[[int, int], list[Text]]
"""Gives the lines for a screen of this width and height. The last is the footer."""


@click.command("top")
@with_client
async def command(client: Client) -> None:
    """Watch queues, waiting gangs and accelerators by node. q quits.

    Into a pipe or a file, it prints them once. It shows as much as you may read.
    """
    console = Console()
    try:
        await (_watch if console.is_interactive else _print)(client, console)
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        await _show_line(client, console)


async def _print(client: Client, console: Console) -> None:
    cluster = await empty_cache(client)
    for change in await read_objects(client, cluster.handlers):
        cluster.apply(change)
    cluster.settle(now := time.time())
    for line in draw(Overview(cluster), now, console.width, None):
        click.echo(line.plain)


async def _watch(client: Client, console: Console) -> None:
    await client.get("/version")  # A watch would wait for a server that is not there.
    cluster, watches, footer = await empty_cache(client), Watches(client), _Footer()
    for kind in cluster.handlers:
        watches.subscribe(kind, cluster.apply)
    await watches.check()
    logging.getLogger().addHandler(footer)

    def frame(width: int, height: int) -> list[Text]:
        if not all(informer.synced.is_set() for informer in watches.informers.values()):
            return [Text("Reading the cluster..."), footer.line(watches)]
        cluster.settle(now := time.time())
        return [*draw(Overview(cluster), now, width, max(1, height - 1)), footer.line(watches)]

    await _full_screen(console, frame, watches.run())


async def _show_line(client: Client, console: Console) -> None:
    """Watches span all namespaces, so what a tenant may read is listed again and again."""
    namespace = client.credentials.namespace
    line = await read_line(reader := Reader(client, namespace))
    note = what_is_left_out(reader, namespace)
    if not console.is_interactive:
        for text in draw_line(line, time.time(), console.width, None):
            click.echo(text.plain)
        warn(note)
        return
    footer = usual = _footer(f"q quits. {note}", "dim")

    async def poll() -> None:
        nonlocal line, footer
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                line, footer = await read_line(Reader(client, namespace)), usual
            except ApiError as error:
                footer = _footer(f"May be out of date: {error}", "bold red")

    def frame(width: int, height: int) -> list[Text]:
        return [*draw_line(line, time.time(), width, max(1, height - 1)), footer]

    await _full_screen(console, frame, poll())


async def _full_screen(console: Console, frame: _Frame, reading: Coroutine[Any, Any, None]) -> None:
    leave, pause = asyncio.Event(), _FIRST_REFRESH_SECONDS
    async with asyncio.TaskGroup() as tasks:
        reads = tasks.create_task(reading)
        with _quitting_on_q(leave), Live(console=console, screen=True, auto_refresh=False) as live:
            while not leave.is_set():
                *lines, footer = frame(*console.size)
                lines += [Text()] * (console.height - 1 - len(lines))
                live.update(Group(*lines, footer), refresh=True)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(leave.wait(), pause)
                pause = min(2 * pause, _REFRESH_SECONDS)
        reads.cancel()


def _footer(text: str, style: str) -> Text:
    return Text(printable(text), style, no_wrap=True, overflow="ellipsis")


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
        return _footer(text, style)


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
