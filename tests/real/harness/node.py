"""A machine made of namespaces: mount, PID, network, UTS, IPC and cgroup."""

import contextlib
import ctypes
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from tests.real.harness import node_init
from tests.real.harness.cgroups import NodeCgroup
from volcano_py.sandbox.process import Process

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_NAMESPACES = ("--mount", "--pid", "--net", "--uts", "--ipc", "--cgroup")


class Node:
    """It runs while it is entered, and has no network link until it is given one."""

    def __init__(self, name, number, state, logs, hierarchies):
        self.name = name
        self.address = f"10.200.0.{number}"
        self.pod_network = f"10.244.{number}.0/24"
        self.folder = state / name
        self._logs = logs / name
        self._hierarchies = hierarchies
        self._cgroup = NodeCgroup(hierarchies, name)
        self._daemons = []

    def __enter__(self):
        for folder in (self.folder / "lib", self.folder / "log", self._logs):
            folder.mkdir(parents=True)
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(self._cgroup.remove)
            self._cgroup.create()
            unshare = ("unshare", *_NAMESPACES, "--fork", "--kill-child", "--mount-proc")
            script = (sys.executable, "-I", node_init.__file__, self.folder)
            trees = [tree.controllers for tree in self._hierarchies]
            init = Process(self._in_cgroup(*unshare, *script, *trees), self._logs / "init.log")
            init.ready = lambda: "ready\n" in init.log
            self._init = init
            cleanup.callback(self.power_off)
            init.start()
            self.pid = int(Path(f"/proc/{init.pid}/task/{init.pid}/children").read_text())
            self._cgroup.hand_to_kubelet()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def power_off(self):
        """End every process of the node at once."""
        if self._init.running:
            self._init.send(signal.SIGKILL)
        for process in (self._init, *self._daemons):
            process.wait(120)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    def run(self, *command):
        done = subprocess.run(self._inside(*command), capture_output=True, text=True)
        assert not done.returncode, f"{command} failed on {self.name}:\n{done.stdout}{done.stderr}"
        return done.stdout

    def ip(self, *commands):
        for command in commands:
            self.run("ip", *command.split())

    def start(self, program, *arguments, ready=lambda: True):
        log = self._logs / f"{Path(program).name}.log"
        daemon = Process(self._inside(program, *arguments), log, ready)
        self._daemons.append(daemon.start(wait=False))
        daemon.wait_until_ready()

    def check(self):
        """Raise if one of its daemons has ended, with the end of its log."""
        for daemon in self._daemons:
            daemon.check()

    @contextlib.contextmanager
    def network(self):
        """Put this thread, and the threads and programs that it starts, on the node's network."""
        with Path("/proc/thread-self/ns/net").open() as home:
            with Path(f"/proc/{self.pid}/ns/net").open() as visited:
                _join(visited)
            try:
                yield
            finally:
                _join(home)

    def _inside(self, *command):
        return self._in_cgroup("nsenter", f"--target={self.pid}", *_NAMESPACES, *command)

    def _in_cgroup(self, *command):
        joins = [f"echo $$ > {shlex.quote(str(path))}" for path in self._cgroup.entrances]
        script = " && ".join([*joins, 'exec "$@"'])
        return ["env", "--ignore-environment", f"PATH={PATH}", "sh", "-c", script, "sh", *command]


def _join(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), namespace.name)
