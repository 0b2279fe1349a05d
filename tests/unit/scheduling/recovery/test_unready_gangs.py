"""Gangs that are bound and do not become ready."""

import pytest

from tests.unit.support.explaining import cli, saved, snapshot_of
from tests.unit.support.sim import GPU, OWNER, Sim
from volcano_py.api.base import rfc3339
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.scheduling.config import DEFAULT_CONFIG, parse_config
from volcano_py.scheduling.memory.retries import RETRY_AT, RETRY_COUNT
from volcano_py.scheduling.recovery.unready import GANG_READY_SECONDS
from volcano_py.scheduling.scheduler import Scheduler
from volcano_py.simulation.clock import Clock
from volcano_py.simulation.presets import presets
from volcano_py.simulation.residents import Residents

TIMEOUT = 1800
CONFIG = presets()["gpu-cluster"]
BOTH = ["job-0", "job-1"]
PULL_FAILS = {"state": {"waiting": {"reason": "ImagePullBackOff"}}}
CRASHES = {"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "restartCount": 3}
PROBE_FAILS = {"state": {"running": {}}}
HEALTHY = {"state": {"running": {}}, "ready": True}
HELPER_ENDED = {"state": {"terminated": {"exitCode": 0}}}


def placed(config=CONFIG, **gang):
    sim = Sim(config)
    sim.add_nodes(2, gpus=8)
    sim.add_gang("job", 2, gpus=8, **{"owner": True} | gang)
    assert len(sim.run()) == 2
    return sim


def report(sim, *containers, pod="job-0", phase="Running"):
    """As a kubelet does when the pod's readiness changes."""
    ready = str(all(each.get("ready") for each in containers))
    status = {
        "phase": phase,
        "containerStatuses": [{"name": f"c{n}", **each} for n, each in enumerate(containers)],
        "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": rfc3339(sim.now)}],
    }
    sim.patch(POD, pod, status=status)
    sim.run()


def release(sim):
    """Stall the gang until it is released, and then do its controller's part."""
    sim.evicted.clear()
    report(sim, PULL_FAILS, phase="Pending")
    sim.run(TIMEOUT)
    assert sim.evicted == BOTH
    for gang, retry in list(sim.scheduler.retries.unsaved()):
        sim.patch(POD_GROUP, gang.key, metadata={"annotations": retry.annotations})
    for name in BOTH:
        sim.delete(POD, name)
        sim.add_pod(name, group="job", owner=True, gpus=8)
    assert not sim.run()


def explained(sim, folder, config=CONFIG):
    said = cli("explain", "job", "-n", "team", "--snapshot", saved(sim, folder, config)).output
    return " ".join(said.split())


def test_the_timeout_is_on_in_gpu_cluster_only():
    assert parse_config(CONFIG).action_arguments["allocate"].gang_ready_seconds == TIMEOUT
    sim = placed(DEFAULT_CONFIG)
    report(sim, PULL_FAILS, phase="Pending")
    sim.run(10 * TIMEOUT)
    assert not sim.evicted
    sim.configure(CONFIG)
    sim.run()
    assert sim.evicted == BOTH


@pytest.mark.parametrize(
    ("container", "phase"),
    [(PULL_FAILS, "Pending"), (CRASHES, "Running"), (PROBE_FAILS, "Running")],
)
def test_the_whole_gang_is_released_on_time_across_a_restart(container, phase):
    sim = placed()
    report(sim, container, phase=phase)
    sim.run(TIMEOUT - 1)
    sim.restart()
    sim.run()
    assert not sim.evicted
    sim.run(1)
    assert sim.evicted == BOTH


@pytest.mark.parametrize(("ready_for", "evicted"), [(10, BOTH), (700, [])])
def test_only_a_steady_run_resets_the_clock_of_a_crashing_member(ready_for, evicted):
    sim = placed()
    sim.run(10 * TIMEOUT)
    for _ in range(6):
        report(sim, HEALTHY)
        sim.run(ready_for)
        report(sim, CRASHES)
        sim.run(300)
    assert sim.evicted == evicted


def test_a_member_that_was_ready_or_whose_helper_has_ended_is_left_alone():
    sim = placed()
    report(sim, HEALTHY, HELPER_ENDED, pod="job-1")
    sim.run(60)
    report(sim, PROBE_FAILS)
    sim.run(10 * TIMEOUT)
    assert not sim.evicted


@pytest.mark.parametrize("gang", [{"minimum": 1}, {"owner": None}])
def test_a_gang_stays_if_its_minimum_works_or_nothing_would_bring_it_back(gang):
    sim = placed(**gang)
    report(sim, PULL_FAILS, phase="Pending")
    sim.run(10 * TIMEOUT)
    assert not sim.evicted


def test_a_stalled_role_releases_a_gang_that_has_enough_pods():
    sim = Sim(CONFIG)
    sim.add_nodes(1, gpus=8)
    sim.add_group("job", 1, minTaskMember={"master": 1})
    for name, role in zip(BOTH, ("master", "worker"), strict=True):
        sim.add_pod(name, group="job", role=role, owner=True, gpus=1)
    sim.run()
    report(sim, CRASHES)
    sim.run(TIMEOUT)
    assert sim.evicted == BOTH


@pytest.mark.parametrize(("own", "evicted"), [("0", []), ("7200", []), ("soon", BOTH)])
def test_a_gang_may_have_its_own_timeout(own, evicted):
    sim = placed()
    sim.patch(POD_GROUP, "job", metadata={"annotations": {GANG_READY_SECONDS: own}})
    report(sim, PULL_FAILS, phase="Pending")
    sim.run(TIMEOUT)
    assert sim.evicted == evicted


def test_the_back_off_doubles_and_outlives_a_restart():
    sim = placed()
    for pause in (60, 120, 240):
        release(sim)
        sim.restart()
        assert not sim.run(pause - 1)
        assert len(sim.run(1)) == 2


@pytest.mark.parametrize("count", ["9" * 4300, "-1", "many"], ids=["huge", "negative", "text"])
def test_a_count_of_releases_that_a_user_made_up_is_taken_for_one(count):
    sim = placed()
    written = {RETRY_AT: rfc3339(sim.now), RETRY_COUNT: count}
    sim.patch(POD_GROUP, "job", metadata={"annotations": written})
    release(sim)
    assert "after release 2" in str(sim.refusal("job-0"))


def test_an_error_in_one_release_keeps_no_other_pod_from_being_bound(monkeypatch):
    sim = placed()
    sim.expects_faults = True
    monkeypatch.setattr(sim.scheduler.retries, "schedule", lambda *_: 1 / 0)
    report(sim, PULL_FAILS, phase="Pending")
    sim.add_pod("other", cpu=1)
    assert "other" in sim.run(TIMEOUT)
    assert [fault.subject[1] for fault in sim.cluster.faults.unreported] == ["team/job"]
    monkeypatch.undo()
    sim.run(30)
    assert sim.evicted == BOTH


def test_others_get_the_room_during_the_back_off():
    sim = placed()
    release(sim)
    sim.add_gang("next", 2, gpus=8)
    assert sim.run().keys() == {"next-0", "next-1"}


def test_removing_the_annotation_ends_the_back_off():
    sim = placed()
    release(sim)
    sim.patch(POD_GROUP, "job", metadata={"annotations": {RETRY_AT: None}})
    assert len(sim.run()) == 2


@pytest.mark.parametrize(("new_owner", "bound"), [("first", 0), ("second", 2)])
def test_a_new_podgroup_inherits_the_back_off_only_from_the_same_owner(new_owner, bound):
    sim = placed()
    sim.patch(POD_GROUP, "job", metadata={"ownerReferences": [OWNER | {"uid": "first"}]})
    release(sim)
    sim.delete(POD_GROUP, "job")
    sim.run()
    metadata = {"ownerReferences": [OWNER | {"uid": new_owner}]}
    sim.put(POD_GROUP, "job", metadata=metadata, spec={"minMember": 2})
    assert len(sim.run()) == bound


def test_a_replay_takes_the_starting_pods_of_its_snapshot_to_start():
    sim = placed()
    report(sim, {"state": {"waiting": {"reason": "ContainerCreating"}}}, phase="Pending")
    snapshot = snapshot_of(sim)
    scheduler = Scheduler(snapshot.cluster(), parse_config(CONFIG))
    Residents(snapshot.objects, scheduler.cluster, Clock(sim.now), GPU)
    assert not any(scheduler.session(sim.now + TIMEOUT))


def test_explain_names_the_stalled_pod_and_what_happens_next(tmp_path):
    sim = placed()
    report(sim, CRASHES)
    said = explained(sim, tmp_path)
    assert "is waiting" in said
    assert f"job-0 on node n0 has not been ready since {rfc3339(sim.now)} (CrashLoop" in said
    assert "1800 s is released" in said
    assert "keeps its room" in explained(sim, tmp_path, DEFAULT_CONFIG)
    release(sim)
    said = explained(sim, tmp_path)
    assert f"backing off until {rfc3339(sim.now + 60)}" in said
    assert "ImagePullBackOff" in said
