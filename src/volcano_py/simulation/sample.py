"""The workload that `simulate` replays when it is given none: many small jobs and a few large."""

import random

from volcano_py.simulation.trace import Trace, TraceJob, in_order

NODES = 8

_HOURS = 48
# Tenant, jobs, pods, choices of GPUs for each pod, median minutes.
_STREAMS = (
    ("notebooks", 200, 1, (1, 1, 2), 120),
    ("finetuning", 50, 1, (2, 4, 8), 180),
    ("pretraining", 8, 4, (8,), 120),
)


def sample_trace() -> Trace:
    chance, jobs = random.Random(0), []
    for tenant, count, pods, sizes, minutes in _STREAMS:
        for _ in range(count):
            submit = int(chance.random() * _HOURS * 3600)
            duration = int(60 * minutes * chance.lognormvariate(0, 0.6))
            estimate = int(duration * chance.uniform(1, 1.5))
            jobs.append(TraceJob(submit, duration, pods, chance.choice(sizes), tenant, 0, estimate))
    return in_order(jobs)
