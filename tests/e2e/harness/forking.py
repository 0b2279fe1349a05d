"""Runs `volcano-py` in forks of a process that has imported it once.

Imports take most of the CPU time of a command or of an operator's start, and the tests have
hundreds of those. The tests of `volcano-py sandbox` and the tutorials still start it from cold.
"""

import contextlib
import gc
import multiprocessing.connection
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import threading
from importlib import import_module
from pathlib import Path

from volcano_py.cli.main import main

PROGRAM = [sys.executable, "-m", "volcano_py"]

_PRELOADED = ("cli.commands", "controllers", "runtime", "scheduling.plugins")


def _modules_in(package):
    found = pkgutil.walk_packages(import_module(package).__path__, f"{package}.")
    return [module.name for module in found]


_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    [__name__, *(name for package in _PRELOADED for name in _modules_in(f"volcano_py.{package}"))]
)
# multiprocessing reads the exit status from a pipe, which only one thread may do.
_reaping = threading.Lock()


class Fork:
    """A running `volcano-py`, with the methods of `subprocess.Popen` that `Process` uses."""

    def __init__(self, arguments, environment, *, stdin=os.devnull, stdout, stderr):
        """The three streams are paths of files."""
        self.args = [str(each) for each in arguments]
        given = self.args, dict(environment), stdin, stdout, stderr
        self._process = _forks.Process(target=_become_the_program, args=given)
        with _reaping:
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        with _reaping:
            return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        multiprocessing.connection.wait([self._process.sentinel], timeout)
        if (status := self.poll()) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return status

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run(arguments, *, input, env, timeout):
    """As `subprocess.run` with captured text."""
    with tempfile.TemporaryDirectory() as folder:
        stdin, stdout, stderr = (Path(folder, name) for name in ("in", "out", "err"))
        stdin.write_text(input)
        fork = Fork(arguments, env, stdin=stdin, stdout=stdout, stderr=stderr)
        try:
            status = fork.wait(timeout)
        finally:
            fork.kill()
        return subprocess.CompletedProcess(
            fork.args, status, stdout.read_text(), stderr.read_text()
        )


def _become_the_program(arguments, environment, stdin, stdout, stderr):
    gc.freeze()  # A collection would write to every inherited object, and so copy its memory.
    os.setsid()
    threading.Thread(target=_end_with_the_tests, daemon=True).start()
    os.environ.clear()
    os.environ.update(environment)
    for number, path in enumerate((stdout, stderr), 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    with Path(stdin).open() as sys.stdin:
        main(arguments, prog_name="volcano-py")


def _end_with_the_tests():
    multiprocessing.parent_process().join()
    os.kill(os.getpid(), signal.SIGKILL)
