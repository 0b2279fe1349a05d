"""The programs that are compared, and what each costs."""

import os
import re
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from volcano_py.sandbox import manifests
from volcano_py.sandbox.control_plane import Sandbox
from volcano_py.sandbox.operator_process import OperatorProcess
from volcano_py.sandbox.process import Process


@dataclass(frozen=True)
class Contender:
    name: str
    scheduler_name: str
    process: Callable[[Sandbox], Process]
    """Makes its process, without starting it."""
    writes_events: bool = True
    writes_groups: bool = False


def _adopted(sandbox: Sandbox, name: str, command: list[str]) -> Process:
    environment = {
        "KUBECONFIG": str(sandbox.kubeconfig),
        "PATH": f"{sandbox.programs}{os.pathsep}{os.environ['PATH']}",
    }
    process = Process(command, sandbox.folder / f"{name}.log", environment=environment)
    sandbox.adopt(process)
    return process


VOLCANO_PY = Contender("volcano-py", manifests.VOLCANO_PY, OperatorProcess, writes_groups=True)
KUBE_SCHEDULER = Contender(
    "kube-scheduler", manifests.KUBE_SCHEDULER, lambda sandbox: sandbox.kube_scheduler
)
CEILING = Contender(
    "ceiling",
    "none",
    lambda sandbox: _adopted(sandbox, "ceiling", [sys.executable, "-m", "benchmarks.rig.ceiling"]),
    writes_events=False,
)


def from_command_line(text: str) -> Contender:
    """Read SCHEDULER_NAME=COMMAND."""
    name, _, line = text.partition("=")
    if not re.fullmatch(r"[a-z0-9][-a-z0-9.]*", name) or not (words := shlex.split(line)):
        raise ValueError(f"{text!r} is not SCHEDULER_NAME=COMMAND")

    def process(sandbox: Sandbox) -> Process:
        command = [word.replace("{kubeconfig}", str(sandbox.kubeconfig)) for word in words]
        return _adopted(sandbox, f"other-{name}", command)

    return Contender(name, name, process)


def cpu_seconds(process: Process) -> float:
    """User and system time of all its threads, since it started."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_mebibytes(process: Process) -> float:
    return _mebibytes(process, "VmHWM")


def resident_mebibytes(process: Process) -> float:
    return _mebibytes(process, "VmRSS")


def _mebibytes(process: Process, field: str) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) / 1024
