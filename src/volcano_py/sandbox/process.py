"""Child processes that cannot outlive this one."""

import contextlib
import fcntl
import functools
import itertools
import os
import random
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from volcano_py.errors import UserError
from volcano_py.sandbox import tether, tools

LOOPBACK = "127.0.0.1"

_START_SECONDS = 120
_STOP_SECONDS = 30

# Below the range that Linux gives to outgoing connections, so that none takes a port from us
# while its server restarts.
_PORTS = range(15_000, 32_000)
_candidate_ports = itertools.cycle(random.SystemRandom().sample(_PORTS, len(_PORTS)))

# The kernel ties a child to the thread that started it, so one lasting thread starts them all.
_starter = ThreadPoolExecutor(1, "process starter")


def free_port() -> int:
    """Give a port that no other sandbox of this user takes, even while nothing listens on it."""
    reservations = _port_reservations()
    for port in itertools.islice(_candidate_ports, len(_PORTS)):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((LOOPBACK, port))
            fcntl.lockf(reservations, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            return port
    raise UserError(f"no port is free on {LOOPBACK}")


@functools.cache
def _port_reservations() -> int:
    """A file in which each process locks the byte at each of its ports, until it ends."""
    (folder := tools.cache_folder()).mkdir(parents=True, exist_ok=True)
    return os.open(folder / "ports", os.O_WRONLY | os.O_CREAT, 0o600)


class Process:
    """A program that can be started and stopped any number of times, with one log for all runs."""

    def __init__(
        self,
        command: Sequence[str | Path],
        log_file: Path,
        ready: Callable[[], bool] = lambda: True,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.name = log_file.stem
        self.command = [str(word) for word in command]
        self.log_file = log_file
        self.ready = ready
        self.environment = dict(environment or {})
        self._child: subprocess.Popen[bytes] | None = None
        log_file.touch()

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def pid(self) -> int:
        return self._started.pid

    @property
    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def start(self, *, wait: bool = True) -> Self:
        if not self.running:
            self._child = self._spawn()
        if wait:
            self.wait_until_ready()
        return self

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not self.ready():
            self.check()
            if time.monotonic() > deadline:
                raise self._failure(f"is not ready after {_START_SECONDS} s")
            time.sleep(0.05)

    def check(self) -> None:
        """Raise if it has ended, with the end of its log."""
        if not self.running:
            raise self._failure(f"ended with status {self._started.returncode}")

    def send(self, number: signal.Signals) -> None:
        self._started.send_signal(number)

    def wait(self, seconds: float = _STOP_SECONDS) -> int:
        """Give the exit status once it ends by itself."""
        return self._started.wait(seconds)

    def stop(self) -> int | None:
        """Send SIGTERM, and SIGKILL if that takes too long. Give the exit status."""
        if self.running:
            self.send(signal.SIGTERM)
            self.send(signal.SIGCONT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.wait()
        self.kill()
        return self._child.returncode if self._child else None

    def kill(self) -> None:
        if self._child:
            self._child.kill()
            self._child.wait()

    def restart(self) -> None:
        """Come back as after a crash."""
        self.kill()
        self.start()

    def _spawn(self) -> subprocess.Popen[bytes]:
        with self.log_file.open("ab") as log:
            return _starter.submit(
                subprocess.Popen,
                [sys.executable, "-I", "-S", tether.__file__, str(os.getpid()), *self.command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | self.environment,
                start_new_session=True,  # Ctrl-C is for us, and we stop them in order.
            ).result()

    @property
    def _started(self) -> subprocess.Popen[bytes]:
        if self._child is None:
            raise RuntimeError(f"{self.name} was never started")
        return self._child

    def _failure(self, what: str) -> UserError:
        last_lines = self.log.splitlines()[-10:]
        return UserError("\n  ".join([f"{self.name} {what}; its log ends:", *last_lines]))
