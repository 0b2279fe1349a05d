"""The demo succeeds only on evidence."""

import pytest

from volcano_py.errors import UserError
from volcano_py.sandbox.demo.scene import JOBS, WORKERS, DemoJob, Scene
from volcano_py.sandbox.demo.story import expect_deadlock, expect_turns


def job(running=0, refused=0, succeeded=0):
    return ("node-0",) * running, running, refused, succeeded


def scene(*jobs):
    return Scene(tuple(DemoJob(name, *state) for name, state in zip(JOBS, jobs, strict=True)))


def played(*scenes):
    return ((each, 10.0 * number) for number, each in enumerate(scenes))


HALVES = scene(job(running=4, refused=4), job(running=4, refused=4))
FIRST_RUNS = scene(job(running=WORKERS), job(refused=WORKERS))
SECOND_RUNS = scene(job(succeeded=WORKERS), job(running=WORKERS))
DONE = scene(job(succeeded=WORKERS), job(succeeded=WORKERS))


def test_a_deadlock_must_last():
    expect_deadlock(played(HALVES, HALVES))
    with pytest.raises(UserError, match="did not deadlock"):
        expect_deadlock(played(HALVES, FIRST_RUNS, HALVES))


def test_workers_that_the_scheduler_has_not_looked_at_are_no_deadlock():
    slow = scene(job(running=2), job(running=2))
    with pytest.raises(UserError, match="did not deadlock"):
        expect_deadlock(played(slow, slow))


def test_the_jobs_must_both_finish_without_ever_sharing_the_cluster():
    assert expect_turns(played(FIRST_RUNS, SECOND_RUNS, DONE)) == 20
    with pytest.raises(UserError, match="both jobs at once"):
        expect_turns(played(HALVES, DONE))
    with pytest.raises(UserError, match="did not finish"):
        expect_turns(played(FIRST_RUNS, SECOND_RUNS))
