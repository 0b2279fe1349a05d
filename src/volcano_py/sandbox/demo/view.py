"""Shows the GPUs live on a terminal, and as one line per change anywhere else."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console, Group
from rich.live import Live
from rich.panel import Panel
from rich.text import Text

from volcano_py.sandbox.demo.scene import GPUS_PER_NODE, GPUS_PER_WORKER, JOBS, NODES, Scene

_COLOURS = dict(zip(JOBS, ("cyan", "magenta"), strict=True))


@contextlib.contextmanager
def showing(console: Console, title: str) -> Iterator[Callable[[Scene, float], None]]:
    """Give a function that shows a scene and the seconds since the jobs were submitted."""
    if console.is_interactive:
        with Live(console=console, auto_refresh=False) as live:
            yield lambda scene, seconds: live.update(_panel(title, scene, seconds), refresh=True)
        return
    console.print(title)
    shown = ""

    def print_change(scene: Scene, seconds: float) -> None:
        nonlocal shown
        jobs = "; ".join(f"{job.name}: {job.summary}" for job in scene.jobs)
        if jobs != shown:
            shown = jobs
            gpus = " ".join(_gpus(scene, node).plain for node in NODES)
            console.print(f"{seconds:5.1f} s  {gpus}  {jobs}", soft_wrap=True)

    yield print_change


def _panel(title: str, scene: Scene, seconds: float) -> Panel:
    nodes = [Text.assemble(f"{node}  ", _gpus(scene, node, " {} ")) for node in NODES]
    jobs = [
        Text.assemble((f"{job.name:8}", f"bold {_COLOURS[job.name]}"), job.summary)
        for job in scene.jobs
    ]
    return Panel(Group(*nodes, "", *jobs), title=title, subtitle=f"{seconds:.1f} s", width=64)


def _gpus(scene: Scene, node: str, cell: str = "{}") -> Text:
    """Each GPU is the initial of the job that holds it."""
    holders = [job.name for job in scene.jobs for _ in range(job.nodes.count(node))]
    row = Text()
    for name in holders:
        row.append(cell.format(name[0].upper()) * GPUS_PER_WORKER, f"black on {_COLOURS[name]}")
    return row.append(cell.format(".") * (GPUS_PER_NODE - GPUS_PER_WORKER * len(holders)), "dim")
