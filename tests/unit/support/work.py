"""Counts work as function calls, since a test that timed it would depend on the machine."""

import sys
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Work:
    calls: int = 0
    longest_step: int = 0
    """The most calls between two places where a session may pause."""


@contextmanager
def counting():
    work = Work()

    def count(_frame, event, _argument):
        work.calls += event in ("call", "c_call")

    sys.setprofile(count)
    try:
        yield work
    finally:
        sys.setprofile(None)


def next_session(sim):
    """Run one session, without carrying out its plans."""
    with counting() as work:
        last = 0
        for _ in sim.scheduler.session(sim.now):
            work.longest_step, last = max(work.longest_step, work.calls - last), work.calls
        work.longest_step = max(work.longest_step, work.calls - last)
    return work
