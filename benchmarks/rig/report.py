"""Results as Markdown tables, under a line that names the machine."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from volcano_py.sandbox.tools import KUBERNETES


def machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()}, "
        f"Python {platform.python_version()}, {', '.join(KUBERNETES)}"
    )


def stolen_seconds() -> float:
    """For how long a virtual machine's host has given its cores to others, for each core."""
    ticks = int(Path("/proc/stat").read_text().split()[8])
    return ticks / os.sysconf("SC_CLK_TCK") / (os.cpu_count() or 1)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
