"""The soak's rules for edits and for single features fire, and not on their lawful twins."""

import pytest

from tests.soak import work, world
from tests.soak.checker.history import Write
from tests.soak.checker.picture import STALE_SECONDS
from tests.unit.support.soak_story import Story
from tests.vgpu_cards import ASSIGNED, limits
from volcano_py.api import keys
from volcano_py.api.base import rfc3339
from volcano_py.api.usage_record import LEDGER, ROLE_LABEL
from volcano_py.sandbox.manifests import GPU
from volcano_py.scheduling.config import review_config

LAGS = [(0, False), (STALE_SECONDS, True)]
FAULT = ("status", {"conditions": [world.gpu_fault("True", since=0)]})
WINDOW = ("metadata", {"annotations": {keys.MAINTENANCE: f"{rfc3339(0)}/{rfc3339(9000)}"}})
SHRUNK = ("status", {"allocatable": {GPU: 4, "pods": 110}})


@pytest.fixture
def story():
    return Story()


@pytest.mark.parametrize(("lag", "fires"), LAGS)
@pytest.mark.parametrize(
    ("kind", "key", "edit", "rule"),
    [
        ("Queue", "serving", ("spec", {"capability": {GPU: 4}}), "capability"),
        ("Queue", "serving", ("spec", {"capability": {"accelerator/H100": 4}}), "capability"),
        ("Node", "node-0", SHRUNK, "node room"),
        ("Node", "node-0", FAULT, "closed node"),
        ("Node", "node-0", WINDOW, "closed node"),
    ],
)
def test_an_edit_holds_once_every_watch_must_have_shown_it(
    story, kind, key, edit, rule, lag, fires
):
    story.amend(kind, key, edit[0], **edit[1])
    story.wait(lag)
    story.gang("job", 1)
    story.bind("job", 0)
    assert story.verdict() == [(rule, "")] * fires


def test_quota_for_one_model_leaves_the_others_free(story):
    story.amend("Queue", "serving", "spec", capability={"accelerator/H100": 4})
    story.wait(STALE_SECONDS)
    story.gang("job", 1)
    story.bind("job", 3)
    assert story.verdict() == []


@pytest.mark.parametrize(("second", "fires"), [("card-1", False), ("card-0", True), ("", True)])
def test_a_vgpu_pod_gets_its_cards_and_none_is_overfull(story, second, fires):
    story.put(world.new_nodes()[0])
    story.gang("job", 2, minimum=1, gpus=0, resources=limits(memory=10000))
    for name, card in (("job-0", "card-0"), ("job-1", second)):
        story.edit(name, "status", phase="Pending")
        notes = story.live["Pod"][f"a/{name}"]["metadata"]["annotations"]
        given = {ASSIGNED: card and f"{card},NVIDIA,10000,0:"}
        story.edit(name, "metadata", annotations=notes | given)
        story.edit(name, "spec", nodeName="shared-cards")
    assert story.verdict() == [("devices", "")] * fires


@pytest.mark.parametrize("edit", [FAULT, WINDOW, SHRUNK, None])
def test_a_member_is_evicted_alone_only_from_a_node_in_trouble(story, edit):
    story.gang("job", 2, annotations={keys.PREEMPTABLE: "false"})
    story.bind("job", 0, 1)
    if edit:
        story.amend("Node", "node-0", edit[0], **edit[1])
    story.evict("job-0", "evicted since node node-0 is unfit")
    assert story.verdict() == [("eviction", "")] * (not edit)


@pytest.mark.parametrize(("limit", "fires"), [("10s", False), ("60s", True), (None, True)])
def test_a_time_limit_ends_only_work_that_has_reached_it(story, limit, fires):
    story.gang("job", 1, annotations={keys.MAX_RUN_TIME: limit} if limit else {})
    story.bind("job", 0)
    story.edit("job-0", "status", startTime=rfc3339(story.now))
    story.wait(10)
    story.evict("job-0", "reached its time limit")
    assert story.verdict() == [("time limit", "")] * fires


def owned_job(name, kind, phase="Pending"):
    metadata = {"namespace": "a", "name": name, "ownerReferences": [{"kind": kind, "name": "own"}]}
    return {"kind": "Job", "metadata": metadata, "status": {"state": {"phase": phase}}}


@pytest.mark.parametrize("again", [False, True])
def test_a_slot_runs_once(story, again):
    story.put(owned_job("own-1", "CronJob"))
    if again:
        story.recreate("Job", "a/own-1")
    assert story.verdict() == [("slot", "")] * again


@pytest.mark.parametrize(("phase", "fires"), [("Completed", False), ("Running", True)])
def test_a_step_waits_for_the_one_before_it(story, phase, fires):
    story.put(world.in_namespace(work.flow("own", None), "a"))
    story.put(owned_job("own-prepare", "JobFlow", phase))
    story.put(owned_job("own-train", "JobFlow"))
    assert story.verdict() == [("flow", "")] * fires


@pytest.mark.parametrize(
    ("billed", "fires"), [([6400], False), ([12800], True), ([3000], True), ([6500, 6400], True)]
)
def test_the_ledger_only_grows_and_has_the_hours_that_pods_held(story, billed, fires):
    story.gang("job", 1)
    story.bind("job", 0)
    story.wait(799)
    metadata = {"name": "day", "labels": {ROLE_LABEL: LEDGER}, "creationTimestamp": rfc3339(0)}
    for seconds in billed:
        entries = [{"model": "H100", "acceleratorHours": seconds / 3600}]
        spec = {"billedUntil": rfc3339(story.now), "entries": entries}
        story.put({"kind": "UsageRecord", "metadata": metadata, "spec": spec})
    assert story.verdict() == [("usage", "")] * fires


@pytest.mark.parametrize(("leaderless", "fires"), [("batch", False), ("agent", True)])
def test_only_a_role_with_no_leader_may_have_two_writers(story, leaderless, fires):
    story.history.leaderless_roles.append(leaderless)
    story.history.writes.append(Write(1, "batch", "batch-1", "POST", "/pods/a/binding", 201))
    assert story.verdict() == [("one writer", "")] * fires


@pytest.mark.parametrize("packing", [True, False])
def test_the_configs_of_the_soak_are_accepted(packing):
    assert review_config(world.scheduler_config(packing), "soak").errors == []
