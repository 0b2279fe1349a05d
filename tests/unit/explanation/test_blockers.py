"""What `explain` says is checked by acting on it."""

from random import Random

import pytest

from tests.unit.support.explaining import snapshot_of
from tests.unit.support.history import PRESET
from tests.unit.support.sim import OWNER, Sim
from tests.unit.support.topology import hard
from volcano_py.api import keys
from volcano_py.api.base import rfc3339
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.explanation.outside import stopped_roles, with_job_status
from volcano_py.explanation.rehearsal import Rehearsal
from volcano_py.explanation.subject import Neighbourhood
from volcano_py.scheduling.config import DEFAULT_CONFIG

HOUR = 3600


def explain(sim, name, config=PRESET):
    state = snapshot_of(sim, config)
    near = Neighbourhood("team", [c.object for c in state.objects], state.scheduler_names)
    return Rehearsal(state).answer(near.find("PodGroup", name))


def lasting(seconds):
    return {"annotations": {keys.RUNNING_ESTIMATE: f"{seconds}s"}}


@pytest.mark.parametrize(
    ("queue", "pods", "rule"),
    [
        ({}, {}, "maxLostHours: 8 shields it until"),
        ({"reclaimable": False}, {}, "reclaimable: false"),
        ({"minRuntime": "9h"}, {}, "minRuntime"),
        ({"guarantee": 2}, {}, "below its guarantee"),
        ({}, {"annotations": {keys.PREEMPTABLE: "false"}}, keys.PREEMPTABLE),
    ],
)
def test_it_names_the_borrower_and_the_rule_that_shields_it(queue, pods, rule):
    sim = Sim(PRESET)
    sim.allot("owner", deserved=8)
    sim.allot("idle", deserved=4, guarantee=4)
    sim.allot("borrower", deserved=4, **queue)
    sim.start("loan", sim.add_nodes(2, gpus=8), queue="borrower", gpus=8, age=HOUR, **pods)
    sim.submit("train", queue="owner", gpus=8)
    answer = explain(sim, "train")
    assert answer.reason.startswith("other work holds the room")
    assert "team/loan has borrowed for queue/borrower" in answer.remedy
    assert rule in answer.remedy
    if not (queue or pods):
        assert answer.expected_start == rfc3339(sim.now + HOUR + 30)


def test_a_sweep_starts_when_its_own_pods_end():
    sim = Sim(PRESET)
    sim.add_nodes(2, gpus=8)
    sim.start("long", ["n0"], gpus=8, **lasting(72 * HOUR))
    sim.submit("sweep", 3, minimum=1, gpus=8, **lasting(2 * HOUR))
    sim.run()
    assert explain(sim, "sweep").expected_start == rfc3339(sim.now + 2 * HOUR)


@pytest.mark.parametrize(
    "notebook", [{"owner": OWNER | {"kind": "StatefulSet", "uid": "u"}}, {"foreign": True}]
)
@pytest.mark.parametrize("batch_work", [0, 1])
def test_it_names_the_one_notebook_in_the_way(notebook, batch_work):
    sim = Sim()
    sim.add_nodes(4 + batch_work, gpus=8)
    sim.add_pod("notebook", node="n2", gpus=1, **notebook)
    sim.start("batch", ["n4"] * batch_work, gpus=8)
    sim.submit("large", 4, gpus=8)
    answer = explain(sim, "large", DEFAULT_CONFIG)
    (blocker,) = answer.blockers
    assert blocker.pods == ["team/notebook"]
    assert blocker.name in answer.remedy


def test_a_domain_that_the_selector_excludes_is_not_the_closest():
    sim = Sim(PRESET)
    for zone in "ab":
        sim.add_hypernode(f"spine-{zone}", 1, sim.add_nodes(2, labels={"zone": zone}, gpus=8))
    sim.start("busy", ["n2", "n3"], gpus=8)
    spec = {"nodeSelector": {"zone": "b"}}
    sim.submit("train", 2, gpus=8, spec=spec, group={"networkTopology": hard(1)})
    assert "spine-b is closest" in explain(sim, "train").reason


def test_it_finds_a_mistyped_priority_class():
    sim = Sim(PRESET)
    sim.submit("known", 0, priority=1000)
    sim.submit("typo", 0, minimum=1, group={"priorityClassName": "p100O"})
    answer = explain(sim, "typo")
    assert "no such PriorityClass" in answer.reason
    assert "'p1000'" in answer.remedy
    job = {"status": {"state": {"reason": "FailedCreate", "message": "no class was found"}}}
    assert with_job_status(answer, job).reason == "no class was found"


@pytest.mark.parametrize(("holder", "age", "stopped"), [("a", 5, 0), ("", 5, 1), ("a", 90, 1)])
def test_a_role_whose_lease_nobody_holds_is_reported(holder, age, stopped):
    spec = {"holderIdentity": holder, "renewTime": rfc3339(1000 - age), "leaseDurationSeconds": 15}
    leases = [{"metadata": {"name": "volcano-py-batch"}, "spec": spec}]
    assert len(list(stopped_roles(leases, 1000))) == stopped


def contest(seed):
    """A small busy cluster. Gives it, its config, each gang's run time, and a gang that waits."""
    random = Random(seed)
    config = random.choice([DEFAULT_CONFIG, PRESET])
    sim, pick, seconds = Sim(config), random.choice, {}
    sim.add_nodes(pick([2, 3]), gpus=8)
    sim.allot("a", **pick([{}, {"deserved": 8}, {"deserved": 8, "guarantee": 4}]))
    sim.allot("b", **pick([{}, {"capability": 12}, {"minRuntime": "20m"}]))
    for number in range(12):
        name, size, gpus = f"g{number}", *pick([(1, 1), (1, 4), (1, 8), (2, 2), (2, 4), (3, 4)])
        seconds[name] = 600 * random.randint(3, 20) + number
        options = {"queue": pick("ab"), "priority": pick([0, 0, 5]), **lasting(seconds[name])}
        sim.submit(name, size, gpus=gpus, **options)
        sim.run(100)
        while sim.cluster.leaving:
            sim.now += 30
            sim.replace_terminating()
            sim.run()
        waiting = [name for name in seconds if sim.gang(name).pending]
        if len(waiting) >= 1 + seed % 3:
            sim.restart()  # `explain` too knows only what the objects say.
            sim.run()
            sim.run(2)
            if waiting := [name for name in waiting if sim.gang(name).pending]:
                return None if sim.cluster.leaving else (sim, config, seconds, pick(waiting))
    return None


def follow_the_remedy(seed):
    sim, config, _, name = contest(seed)
    answer = explain(sim, name, config)
    rivals = [sim.gang(rival) for rival in answer.rivals]
    ended = {key for blocker in answer.blockers for key in blocker.pods}
    if not ended:
        return False
    for gang in list(sim.cluster.gangs):
        if gang in rivals or ended & gang.pods.keys():
            sim.remove_pod(*gang.pods)
            sim.delete(POD_GROUP, gang.key)
    sim.run(2)
    assert f"{name}-0" in sim.bound(), f"seed {seed}: {answer}"
    return True


def wait_as_foretold(seed):
    sim, config, seconds, name = contest(seed)
    foretold = explain(sim, name, config).expected_start
    for _ in range(300):
        running = [pod for pod in sim.cluster.pods.values() if pod.running]
        ends = {p.key: p.started + seconds[p.name.partition("-")[0]] for p in running}
        leaves = [pod.leaves_by for pod in sim.cluster.leaving.values()]
        time = min(*ends.values(), *leaves, max(sim.scheduler.next_wakeup, sim.now + 1), 1e12)
        if f"{name}-0" in sim.bound() or time == 1e12:
            break
        sim.now = time
        sim.finish(*(key for key, end in ends.items() if end <= time))
        if leaves and time >= max(leaves):
            sim.replace_terminating()
        sim.run()
    started = sim.pods()[f"{name}-0"]["status"].get("startTime")
    assert foretold == started, f"seed {seed}"
    return bool(started)


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("check", [follow_the_remedy, wait_as_foretold])
@pytest.mark.parametrize("states", [6, pytest.param(1000, marks=pytest.mark.long)])
def test_acting_on_the_answer_starts_the_job(check, states):
    shown = sum(check(seed) for seed in range(states) if contest(seed))
    print(f"{check.__name__}: {shown} of {states}")
    assert shown > states / 2
