"""The figures of a replay."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from volcano_py.api.base import Json
from volcano_py.cluster.arrays import Scores
from volcano_py.simulation.clock import Stay
from volcano_py.simulation.trace import TraceJob

_POINTS = 200


_Span = tuple[float, float, int]
"""So many GPUs, from a start to an end."""


@dataclass(eq=False, slots=True)
class Run:
    """What became of one job."""

    job: TraceJob
    start: float | None = None
    """Its end less its duration. Without checkpoints, the start of the attempt that completed."""
    stays: list[Stay] = field(default_factory=list)
    """Those of the attempt that completed come last."""
    evictions: list[str] = field(default_factory=list)
    """The action behind each."""
    refusal: str = ""
    """Why it never ran."""
    saved: list[tuple[float, float]] = field(default_factory=list)
    """The parts of its stopped attempts that a checkpoint has kept."""

    @property
    def remaining(self) -> float:
        return self.job.duration - sum(end - start for start, end in self.saved)


class Outcome(NamedTuple):
    runs: Sequence[Run]
    gpus: Mapping[str, int]
    """By node."""
    others: Sequence[Stay] = ()
    """Of the pods that are not the trace's."""

    @property
    def window(self) -> float:
        """Until the last submission, since what follows is a cluster that only drains.

        A batch that was submitted almost at once has no such time, and is followed to its end.
        """
        last = max(run.job.submit for run in self.runs)
        ends = [run.start + run.job.duration for run in self.runs if run.start is not None]
        return last if last > np.median(ends or [0]) / 10 else max(ends, default=1)

    def summary(self, window: float, large: int) -> Json:
        runs, edges = self.runs, np.array([0, window], float)
        capacity = max(sum(self.gpus.values()), 1)
        by_size, by_tenant = defaultdict(list), defaultdict(list)
        for run in runs:
            by_size[1 << (run.job.size - 1).bit_length() if run.job.size else 0].append(run)
            by_tenant[run.job.tenant].append(run)
        return {
            "utilisation": _mean_level(_useful(runs), edges).item() / capacity,
            "goodput": _goodput(runs),
            "allocation": _mean_level(self._held(), edges).item() / capacity,
            "fragmentation": _mean_level(self._stranded(), edges).item() / capacity,
            "evictions": dict(sorted(Counter(a for r in runs for a in r.evictions).items())),
            "lostGpuHours": sum((end - start) * gpus for start, end, gpus in _lost(runs)) / 3600,
            "waits": waits(runs),
            "largeWaits": waits([run for run in runs if run.job.size >= large]),
            "waitsBySize": [{"gpusUpTo": n, **waits(by_size[n])} for n in sorted(by_size)],
            "waitsByTenant": [{"tenant": t, **waits(by_tenant[t])} for t in sorted(by_tenant)],
            "refusals": dict(Counter(r.refusal for r in runs if r.start is None).most_common(5)),
        }

    def timeline(self, window: float) -> Json:
        """Means over equal steps of the window, but for lost work, which adds up."""
        edges = np.linspace(0, window, _POINTS + 1)
        capacity = max(sum(self.gpus.values()), 1)
        waiting = [
            (r.job.submit, math.inf if r.start is None else r.start, r.job.size) for r in self.runs
        ]
        lost = _mean_level(_lost(self.runs), edges).cumsum() * edges[1] / 3600
        series = {
            "allocation": _mean_level(self._held(), edges) / capacity,
            "fragmentation": _mean_level(self._stranded(), edges) / capacity,
            "waitingGpus": _mean_level(waiting, edges),
            "lostGpuHours": lost,
        }
        return {"stepSeconds": edges[1].item()} | {
            k: v.round(4).tolist() for k, v in series.items()
        }

    def _stays(self) -> list[Stay]:
        return [*self.others, *(stay for run in self.runs for stay in run.stays)]

    def _held(self) -> list[_Span]:
        return [stay[1:] for stay in self._stays()]

    def _stranded(self) -> list[_Span]:
        """The free GPUs of nodes that are partly in use."""
        steps: dict[str, list[tuple[float, int]]] = defaultdict(list)
        for node, start, end, gpus in self._stays():
            steps[node] += (start, gpus), (end, -gpus)
        spans = []
        for node, changes in steps.items():
            used, since = 0, 0.0
            for time, step in sorted(changes):
                if used:
                    spans.append((since, time, max(self.gpus.get(node, 0) - used, 0)))
                used, since = used + step, time
        return spans


def waits(runs: Sequence[Run]) -> Json:
    """In seconds. A job waits until the start of the attempt that completes."""
    each = [run.start - run.job.submit for run in runs if run.start is not None]
    mean, p99 = (float(np.mean(each)), float(np.percentile(each, 99))) if each else (None, None)
    return {"jobs": len(runs), "neverRan": len(runs) - len(each), "mean": mean, "p99": p99}


def _useful(runs: Sequence[Run]) -> list[_Span]:
    ends = ((run, run.start + run.job.duration) for run in runs if run.start is not None)
    return [*((end - run.remaining, end, run.job.size) for run, end in ends), *_saved(runs)]


def _saved(runs: Sequence[Run]) -> list[_Span]:
    return [(*part, run.job.size) for run in runs if run.start is not None for part in run.saved]


def _goodput(runs: Sequence[Run]) -> float | None:
    """Of the GPU time that the jobs held, the share that ended up in finished work."""
    held = sum((end - start) * gpus for run in runs for _, start, end, gpus in run.stays)
    return sum((end - start) * gpus for start, end, gpus in _useful(runs)) / held if held else None


def _lost(runs: Sequence[Run]) -> list[_Span]:
    """The stopped attempts. What they saved comes off again, as spans of negative GPUs."""
    return [(start, end, -gpus) for start, end, gpus in _saved(runs)] + [
        stay[1:]
        for run in runs
        for stay in (run.stays if run.start is None else run.stays[: -run.job.pods])
    ]


def _mean_level(spans: Sequence[_Span], edges: Scores) -> Scores:
    """How many GPUs the spans cover on average, between each edge and the next."""
    if not spans:
        return np.zeros(len(edges) - 1)
    starts, ends, gpus = np.array(spans, float).T
    times = np.concatenate([starts, ends]).clip(max=edges[-1])  # Some never end.
    steps = np.concatenate([gpus, -gpus])
    order = times.argsort()
    times, levels = times[order], steps[order].cumsum()
    area = np.concatenate([[0], (levels[:-1] * np.diff(times)).cumsum()])
    means: Scores = np.diff(np.interp(edges, times, area)) / np.diff(edges)
    return means
