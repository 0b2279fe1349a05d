"""Plays a history and judges it. Sim checks the invariants and the cache after every session."""

import traceback
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from tests.histories.events import FullHistory, group_of, is_running
from tests.unit.support.sim import NAMESPACE
from volcano_py.api.kinds import Change
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.scheduling.plugins.fleet.health import NodeHealth

_MOST_EVICTIONS = 4
"""Of one pod's name in the calm. The back-off lets a circle turn three times."""
_MOST_SESSIONS = 40
"""At one instant. More mean that the scheduler never goes idle."""
_GRACE_SECONDS = 30
_LONGER_THAN_ANY_NOTICE = 31 * 24 * 3600


class Violation(Exception):
    def __init__(self, rule, evidence):
        super().__init__(f"{rule}: {evidence}")
        self.rule = rule


class Failure(NamedTuple):
    kind: str
    """The broken rule, or the error and where it was raised. Shrinking keeps to one kind."""
    story: list[str]
    details: str


def judge(seed, steps, history_type=FullHistory):
    """Play the steps with these numbers, then a calm, then a drain. Give a Failure or None."""
    history = history_type(seed)
    try:
        with (
            # A short backlog is woken at every change to a node, which would hide a missing hint.
            patch("volcano_py.cluster.cache._SHORT_BACKLOG", 0),
            patch("volcano_py.scheduling.scheduler._MAX_SESSIONS_AT_ONCE", _MOST_SESSIONS),
        ):
            for number in steps:
                history.take_step(number)
            history.play(history.let_victims_go, [1])
            _check_wake_ups(history)
            _calm(history)
            history.play(history.let_victims_go, [_LONGER_THAN_ANY_NOTICE])
            _calm(history)
            _check_reasons(history.sim)
            _drain(history)
            history.sim.hours()
    except Violation as violation:
        return Failure(violation.rule, history.story, str(violation))
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        kind = f"{type(error).__name__} in {Path(frame.filename).name}:{frame.lineno}"
        return Failure(kind, history.story, traceback.format_exc(limit=-6))
    return None


def _check_wake_ups(history):
    def wait():
        """An eviction may come a second late, and free held room as it does."""

    def wake_all():
        history.sim.cluster.scheduling_queue.wake_all()

    history.play(wait, [1])
    if started := [gang for gang, binds, *_ in history.play(wake_all, [0]) if binds]:
        raise Violation("missed wake-up", f"{started} could start, but slept")


def _calm(history):
    """Nothing changes, but that owners replace evicted pods. So the evictions must end."""
    sim, before = history.sim, len(history.sim.evicted)
    while any("deletionTimestamp" in pod["metadata"] for pod in sim.pods().values()):
        history.play(history.let_victims_go, [_GRACE_SECONDS])
        for pod, count in Counter(sim.evicted[before:]).most_common(1):
            if count > _MOST_EVICTIONS:
                raise Violation("eviction loop", f"{pod} was evicted {count} times")


def _check_reasons(sim):
    for name, pod in sim.pods().items():
        waits = group_of(pod) and not pod["spec"]["nodeName"]
        if waits and not (sim.refusal(name) or sim.gang(group_of(pod)).refusal):
            raise Violation("silent wait", f"{name} waits, and nothing says why")


def _drain(history):
    """All that starts ends at once. What then waits on the idle cluster must be unable to start."""
    sim = history.sim

    def end_all():
        started = {group_of(pod) for pod in sim.pods().values() if is_running(pod)}
        for name in sorted(started):
            history.remove_gang(name)
        history.let_victims_go()
        return sorted(started)

    while history.gangs:
        history.play(end_all, [1])
        if history.gangs and not _is_busy(sim):
            _wait_for_turns(history)
            if not _is_busy(sim):
                break
    for name in history.gangs:
        if not _may_wait(sim, name) and _starts_alone(sim, name):
            why = sim.gang(name).refusal
            raise Violation("starvation", f"{name} fits the idle cluster, but waits: {why}")


def _wait_for_turns(history):
    """Let time pass once more after each admission, since quota is set aside for it for a while."""
    sim, had_turn = history.sim, set()
    while True:
        had_turn |= {gang.key for gang in sim.cluster.gangs if gang.admitted}
        history.play(history.let_victims_go, [_LONGER_THAN_ANY_NOTICE])
        admitted = {gang.key for gang in sim.cluster.gangs if gang.admitted}
        if admitted <= had_turn or _is_busy(sim):
            return


def _is_busy(sim):
    return any(map(is_running, sim.pods().values()))


def _may_wait(sim, name):
    """For a reason that a new scheduler with no other work would not see."""
    if (POD_GROUP, f"{NAMESPACE}/{name}") not in sim.objects:
        return True
    why = str(sim.gang(name).refusal)
    return "fifo" in why or "ended at its time limit" in why or _remembers_lost_gpus(sim)


def _remembers_lost_gpus(sim):
    """Such a node is unfit until it offers them again, which a new scheduler cannot know."""
    plugins = sim.scheduler.policy.having(NodeHealth)
    return any(cause.startswith("offers") for each in plugins for cause in each.unfit.values())


def _starts_alone(sim, name):
    """Ask a new scheduler, which sees no other waiting work."""
    scheduler = sim.rebuilt()
    for (kind, key), body in sim.objects.items():
        other_pod = kind is POD and group_of(body) != name and not body["spec"]["nodeName"]
        if other_pod or (kind is POD_GROUP and key != f"{NAMESPACE}/{name}"):
            scheduler.cluster.apply(Change(kind, key, None))
    return any(plan.binds for plan in scheduler.session(sim.now) if plan)
