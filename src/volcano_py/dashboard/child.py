"""Runs a function in a forked process.

The child starts with the parent's filled cache at no cost, and may schedule on it freely, since
its changes end with it. It can also be stopped at any moment, which a thread cannot.
"""

import asyncio
import gc
import logging
import multiprocessing
import os
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import TypeVar

from volcano_py.errors import UserError

_T = TypeVar("_T")

_NICENESS = 5
"""On a busy core, the parent's answers to viewers come first."""

log = logging.getLogger(__name__)


async def in_child(function: Callable[[], _T], seconds: float) -> _T:
    """Give the function's result, or raise its UserError. It is killed after `seconds`."""
    context = multiprocessing.get_context("fork")
    results, sender = context.Pipe(duplex=False)
    child = context.Process(target=_run, args=(function, sender, seconds), daemon=True)
    with results:
        with sender:
            child.start()
        try:
            async with asyncio.timeout(seconds):
                await _readable(results)
            result: _T | UserError = results.recv()
        except TimeoutError:
            raise UserError(f"it took more than {seconds:g} s, and was stopped") from None
        except EOFError:
            raise UserError("it failed; the dashboard's log says why") from None
        finally:
            child.kill()
            await asyncio.to_thread(child.join)
    if isinstance(result, UserError):
        raise result
    return result


async def _readable(connection: Connection) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection.fileno(), ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(connection.fileno())


def _run(function: Callable[[], object], sender: Connection, seconds: float) -> None:
    os.nice(_NICENESS)
    gc.freeze()  # A collection would write to every inherited object, and so copy its memory.
    signal.set_wakeup_fd(-1)  # The parent's event loop must not hear of the child's signals.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(int(seconds) + 1)  # In case the parent is killed first.
    try:
        sender.send(function())
    except UserError as error:
        sender.send(UserError(str(error)))
    except Exception:
        log.exception("a question to the scheduler failed")
