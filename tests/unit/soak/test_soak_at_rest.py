"""Each rule that the soak applies after a round fires on a settled cluster with one flaw."""

from types import SimpleNamespace

import pytest

from tests.soak import run
from tests.soak.checker.history import Write
from tests.soak.checker.picture import NEVER_FITS
from tests.soak.checker.rest import unsettled
from tests.soak.options import Options
from tests.unit.support.soak_story import Story
from volcano_py.sandbox import devices
from volcano_py.sandbox.manifests import GPU, pod_group

NODE_DOWN = {"type": "volcano.sh/NodeDown", "reason": "WaitingForNode"}
MEMBER_LOST = {"scheduling.volcano.sh/member-lost": "job-1"}


@pytest.fixture
def story():
    """One gang runs, one can never start, and every status is true."""
    story = Story()
    story.gang("job", 1, gpus=2, queue="namespace/team")
    story.bind("job", 0)
    story.amend("PodGroup", "a/job", "status", phase="Running")
    story.gang("huge", 1, labels={NEVER_FITS: "true"})
    story.edit("huge-0", "status", conditions=[{"type": "PodScheduled", "message": "no room"}])
    story.put({"kind": "Queue", "metadata": {"name": "root"}, "spec": {}})
    for kind in ("Queue", "NamespaceQueue"):
        for key in story.live[kind]:
            gpus = 2 * (key in ("a/team", "shared", "root"))
            story.amend(kind, key, "status", state="Open", allocated={GPU: gpus})
    for name in story.live["HyperNode"]:
        story.amend("HyperNode", name, "status", nodeCount=3 if "rack" in name else 6)
    assert not list(unsettled(story.live))
    return story


@pytest.mark.parametrize(
    ("kind", "key", "part", "fields", "finding"),
    [
        ("Pod", "a/huge-0", "status", {"phase": "Failed"}, "is left over"),
        ("Pod", "a/huge-0", "metadata", {"deletionTimestamp": "now"}, "is left over"),
        ("Pod", "a/huge-0", "metadata", {"labels": {}}, "fits, but waits: no room"),
        ("Pod", "a/huge-0", "status", {"conditions": []}, "waits, and does not say why"),
        ("Pod", "a/huge-0", "status", {"nominatedNodeName": "node-1"}, "can never start, but"),
        ("Pod", "a/job-0", "status", {"conditions": [NODE_DOWN]}, "says that its node is down"),
        ("PodGroup", "a/job", "metadata", {"annotations": MEMBER_LOST}, "still records a lost"),
        ("PodGroup", "a/job", "status", {"phase": "Inqueue"}, "has the wrong phase Inqueue"),
        ("PodGroup", "a/job", "spec", {"minMember": 2}, "has the wrong phase Running"),
        ("PodGroup", "a/huge", "status", {"phase": "Running"}, "has the wrong phase Running"),
        ("NamespaceQueue", "a/team", "status", {"allocated": {}}, "has 2 GPUs in use"),
        ("Queue", "shared", "status", {"allocated": {}}, "has 2 GPUs in use"),
        ("Queue", "root", "status", {"allocated": {}}, "has 2 GPUs in use"),
        ("Queue", "serving", "status", {"allocated": {GPU: 8}}, "has 0 GPUs in use"),
        ("Queue", "serving", "status", {"state": "Closed"}, "has 0 GPUs in use"),
        ("HyperNode", "rack-0", "status", {"nodeCount": 2}, "has 3 nodes"),
        ("HyperNode", "spine-0", "status", {"nodeCount": 2}, "has 6 nodes"),
    ],
)
def test_each_object_shows_what_a_recount_gives(story, kind, key, part, fields, finding):
    story.amend(kind, key, part, **fields)
    (found,) = unsettled(story.live)
    assert found.partition(" ")[2].startswith(f"{key} {finding}")


@pytest.mark.parametrize("body", [pod_group("old", 1), devices.claim("old")])
def test_no_group_or_claim_outlasts_its_pods(story, body):
    story.put(body)
    (found,) = unsettled(story.live)
    assert found.startswith(f"{body['kind']} old is left over")


@pytest.fixture
def soak(story, monkeypatch):
    """Each pause takes a second, in which a leader sends `soak.request`."""
    soak = run.Soak(None, None, Options())
    soak.request = ("PUT", "/leases/volcano-py-batch")
    writes = soak.history.writes

    def sleep(_):
        writes.append(Write(len(writes) + 2, "batch", "batch-0", *soak.request, 200))

    monkeypatch.setattr(run, "time", SimpleNamespace(time=lambda: len(writes) + 1, sleep=sleep))
    soak._recorder = SimpleNamespace(live=story.live.__getitem__, caught_up=lambda: True)
    return soak


@pytest.mark.parametrize(
    ("method", "path", "finding"),
    [
        ("PUT", "/leases/volcano-py-batch", ""),
        ("PUT", "/configmaps/fairshare", ""),
        ("PATCH", "/queues/serving", "/queues/serving was written 6 times with nothing changing"),
        ("POST", "/events", "the writes never end"),
    ],
)
def test_only_timers_go_on_writing(soak, method, path, finding):
    soak.request = (method, path)
    assert [each.partition(":")[0] for each in soak._settle()] == [finding] * bool(finding)


def test_a_flaw_that_lasts_fails_the_round(story, soak):
    story.put(pod_group("old", 1))
    assert soak._settle() == ["PodGroup old is left over"]


@pytest.mark.parametrize(
    ("done", "unfinished", "findings"),
    [
        (True, [], []),
        (False, [("Job", "a/job")], ["Job a/job never finished"]),
        (False, [], ["work is refused for good"]),
    ],
)
def test_all_work_is_accepted_and_finishes(soak, done, unfinished, findings):
    soak._users = SimpleNamespace(done=done, open=unfinished, progressed_at=0)
    assert soak._drain() == findings


@pytest.mark.parametrize("disturbance", ["reload", "roll_batch_leader"])
def test_neither_a_reload_nor_a_restart_changes_a_decision(story, soak, disturbance):
    def reload():
        story.edit("job-0", "spec", nodeName=f"node-{int(disturbance == 'reload')}")

    def roll_batch_leader():
        story.edit("job-0", "spec", nodeName="node-1")

    soak.fleet = SimpleNamespace(reload=list, roll_batch_leader=list)
    assert soak._rebuild() == []
    soak.fleet = SimpleNamespace(reload=reload, roll_batch_leader=roll_batch_leader)
    assert soak._rebuild() == [f"after {disturbance}, pod a/job-0 went from node-0 to node-1"]
