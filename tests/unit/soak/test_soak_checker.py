"""Each rule of the soak's checker fires on a short history, and not on its lawful twin."""

import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests import storage_manifests
from tests.soak import world
from tests.soak.checker.history import Trouble, Write
from tests.soak.checker.picture import NEVER_FITS, NODE_LOST_SECONDS, STALE_SECONDS
from tests.soak.fleet import Fleet
from tests.unit.support.soak_story import Story
from volcano_py.api.base import rfc3339
from volcano_py.sandbox import devices
from volcano_py.sandbox.manifests import GPU, KUBE_SCHEDULER

RACK = {"mode": "hard", "highestTierAllowed": 1}
OWN_CLAIM = devices.using(template="two-devices")
LOST = {"type": "volcano.sh/NodeDown", "reason": "NodeLost"}
FROZEN = "in flight when its process was frozen"


@pytest.fixture
def story():
    return Story()


def test_the_checker_loads_nothing_of_the_product():
    program = (
        "import sys, tests.soak.checker.rest, tests.soak.checker.safety;"
        "print([name for name in sys.modules if name.startswith('volcano_py')])"
    )
    root = Path(__file__).parents[3]
    assert subprocess.check_output([sys.executable, "-c", program], cwd=root) == b"[]\n"


@pytest.mark.parametrize(
    ("scheduler", "part", "fields", "expected"),
    [
        ("volcano-py", "status", {"phase": "Succeeded"}, []),
        ("volcano-py", "metadata", {"deletionTimestamp": "now"}, [("node room", "")]),
        (KUBE_SCHEDULER, "status", {}, [("node room", "a race with kube-scheduler")]),
    ],
)
def test_a_node_is_full_until_its_pod_has_ended(story, scheduler, part, fields, expected):
    story.gang("old", 1, scheduler=scheduler)
    story.bind("old", 0)
    story.edit("old-0", part, **fields)
    story.gang("new", 1)
    story.bind("new", 0)
    assert story.verdict() == expected


@pytest.mark.parametrize(
    ("size", "options", "fires"),
    [
        (9, {}, False),
        (10, {}, True),
        (2, {"minimum": 3}, True),
        (1, {"labels": {NEVER_FITS: "true"}}, True),
    ],
)
def test_a_first_bind_needs_the_members_and_the_room_of_the_minimum(story, size, options, fires):
    story.gang("job", size, **options)
    story.bind("job", 0)
    assert story.verdict() == [("gang minimum", "")] * fires


@pytest.mark.parametrize(("status", "excuse"), [(201, ""), (500, "a failed bind")])
def test_a_refused_bind_excuses_a_lack_of_room_for_the_minimum(story, status, excuse):
    story.gang("job", 10)
    path = "/api/v1/namespaces/a/pods/job-1/binding"
    story.history.writes += [
        Write(1, "batch", "batch-0", "PATCH", "/leases/volcano-py-batch", 200),
        Write(2, "batch", "batch-0", "POST", path, status),
    ]
    story.bind("job", 0)
    assert story.verdict() == [("gang minimum", excuse)]


@pytest.mark.parametrize(
    ("sizes", "fires"),
    [
        ({"vision": 4, "speech": 2}, False),
        ({"speech": 4}, True),
        ({"vision": 4, "speech": 3}, True),
        ({"namespace/team": 4}, True),
    ],
)
def test_a_queue_and_its_ancestors_stay_within_their_capability(story, sizes, fires):
    nodes = iter(range(9))
    for number, (queue, size) in enumerate(sizes.items()):
        story.gang(f"job{number}", size, queue=queue)
        story.bind(f"job{number}", *(next(nodes) for _ in range(size)))
    assert story.verdict() == [("capability", "")] * fires


@pytest.mark.parametrize(("count", "fires"), [(2, False), (3, True)])
def test_a_capability_also_counts_devices(story, count, fires):
    story.amend("Queue", "serving", "spec", capability={world.DEVICES: 2})
    story.wait(STALE_SECONDS)
    story.gang("job", 1, gpus=0, **OWN_CLAIM)
    story.claim("job-0", "node-10", count)
    story.bind("job", 10)
    assert story.verdict() == [("capability", "")] * fires


@pytest.mark.parametrize(
    ("gone", "excuse"), [("vision", "pods of a deleted queue"), ("serving", "")]
)
def test_an_ancestor_may_miss_the_pods_of_a_deleted_queue(story, gone, excuse):
    story.gang("old", 4, queue="vision")
    story.bind("old", 0, 1, 2, 3)
    story.recreate("Queue", gone)
    story.gang("new", 3, queue="speech")
    story.bind("new", 4, 5, 6)
    assert story.verdict() == [("capability", excuse)]


@pytest.mark.parametrize(("second_node", "fires"), [(2, False), (3, True)])
@pytest.mark.parametrize(
    "spec",
    [
        {"networkTopology": RACK},
        {"subGroupPolicy": [{"matchLabelKeys": ["part"], "networkTopology": RACK}]},
    ],
)
def test_a_hard_limit_holds_for_a_gang_and_a_partition(story, spec, second_node, fires):
    story.gang("job", 2, spec=spec, labels={"part": "0"})
    story.bind("job", 0, second_node)
    assert story.verdict() == [("topology", "")] * fires


@pytest.mark.parametrize(("gone", "excuse"), [("node-0", "pods of a deleted node"), ("node-1", "")])
def test_a_hard_limit_may_miss_the_pods_of_a_deleted_node(story, gone, excuse):
    story.gang("job", 2, spec={"networkTopology": RACK})
    story.bind("job", 0)
    story.recreate("Node", gone)
    story.edit("job-1", "spec", nodeName="node-3")
    assert story.verdict() == [("topology", excuse)]


@pytest.mark.parametrize(
    ("pool", "status", "fires"),
    [
        ("node-10", {}, False),
        ("node-11", {}, True),
        ("node-10", {"allocation": {}}, True),
        ("node-10", {"reservedFor": [{"uid": "another"}]}, True),
        (None, {}, True),
    ],
)
def test_a_bind_needs_a_claim_that_is_reserved_on_that_node(story, pool, status, fires):
    story.gang("job", 1, gpus=0, **OWN_CLAIM)
    if pool:
        story.claim("job-0", pool)
        story.amend("ResourceClaim", "a/job-0", "status", **status)
    story.bind("job", 10)
    assert story.verdict() == [("devices", "")] * fires


@pytest.mark.parametrize(
    ("host", "claim", "fires"),
    [
        ("node-0", {"volumeName": "disk"}, False),
        ("node-1", {"volumeName": "disk"}, True),
        ("node-0", {}, True),
        ("node-0", None, True),
    ],
)
def test_a_bind_needs_a_volume_that_is_bound_on_that_node(story, host, claim, fires):
    story.gang("job", 1, **storage_manifests.scratch(world.STORAGE_CLASS))
    story.put(storage_manifests.volume("disk", host=host))
    if claim is not None:
        story.put(world.in_namespace(storage_manifests.claim("job-0-scratch", **claim), "a"))
    story.bind("job", 0)
    assert story.verdict() == [("volumes", "")] * fires


@pytest.mark.parametrize(
    ("shares", "fires"), [(["40Gi"] * 2, False), (["40Gi"] * 3, True), ([None] * 2, True)]
)
def test_a_device_is_not_given_beyond_its_capacity(story, shares, fires):
    for number, share in enumerate(shares):
        given = {"pool": "node-9", "device": "gpu-0"}
        given |= {"consumedCapacity": {"memory": share}} if share else {}
        status = {"allocation": {"devices": {"results": [given]}}}
        story.put(devices.claim(f"claim-{number}") | {"status": status})
    assert story.verdict() == [("devices", "")] * fires


@pytest.mark.parametrize(
    ("options", "victims", "fires"),
    [
        ({}, 2, False),
        ({"minimum": 1}, 1, False),
        ({}, 1, True),
        ({"minimum": 1, "scheduler": KUBE_SCHEDULER}, 1, True),
        ({"minimum": 1, "scheduler": "volcano-py-agent"}, 1, True),
        ({"minimum": 1, "annotations": {"volcano.sh/preemptable": "false"}}, 1, True),
    ],
)
def test_a_gang_of_ours_loses_surplus_pods_or_all(story, options, victims, fires):
    story.gang("job", 2, **options)
    story.bind("job", 0, 1)
    for number in range(victims):
        story.evict(f"job-{number}")
    assert story.verdict() == [("eviction", "")] * fires


@pytest.mark.parametrize(
    ("replica", "excuse"), [("batch-0", "a plan that a fault cut short"), ("agent-0", "")]
)
def test_a_fault_of_the_batch_scheduler_excuses_a_torn_gang(story, replica, excuse):
    story.gang("job", 2)
    story.bind("job", 0, 1)
    story.evict("job-0")
    story.history.troubles.append(Trouble("kill", replica, story.now))
    assert story.verdict() == [("eviction", excuse)]


@pytest.mark.parametrize(
    ("why", "fires"),
    [
        ("evicted for PodGroup a/small: it is within its share", False),
        ("moved to make room", False),
        ("its gang stayed below its minimum", False),
        ("evicted for PodGroup a/huge: it is within its share", True),
        ("on a whim", True),
    ],
)
def test_an_eviction_needs_a_known_reason_and_a_claimant_that_can_start(story, why, fires):
    story.gang("job", 1)
    story.bind("job", 0)
    story.gang("small", 1)
    story.gang("huge", 1, labels={NEVER_FITS: "true"})
    story.evict("job-0", why)
    assert story.verdict() == [("eviction", "")] * fires


@pytest.mark.parametrize("claimant", ["PodGroup a/urgent", "pod a/urgent-0"])
@pytest.mark.parametrize(("priority", "fires"), [(1, False), (0, True)])
def test_a_gang_or_a_single_pod_must_outrank_what_it_preempts(story, claimant, priority, fires):
    story.gang("job", 1)
    story.bind("job", 0)
    story.gang("urgent", 1)
    story.edit("urgent-0", "spec", priority=priority)
    story.evict("job-0", f"evicted for {claimant}: its priority {priority} is higher")
    assert story.verdict() == [("eviction", "")] * fires


@pytest.mark.parametrize(
    ("replica", "node", "queue"),
    [
        ("batch-1", FROZEN, FROZEN),
        ("agent-0", FROZEN, ""),
        ("controllers-0", "", ""),
        ("sharding-0", "", ""),
    ],
)
def test_a_freeze_excuses_a_bind_only_if_its_role_could_be_the_cause(story, replica, node, queue):
    story.amend("Queue", "serving", "spec", capability={GPU: 8})
    story.wait(STALE_SECONDS)
    story.gang("job", 2)
    story.history.troubles.append(Trouble("freeze", replica, 0, story.now))
    story.bind("job", 0, 0)
    assert story.verdict() == [("node room", node), ("capability", queue)]


@pytest.mark.parametrize(("frozen", "excuse"), [("batch-0", FROZEN), ("batch-1", "")])
def test_only_the_holder_of_the_lease_writes_but_for_what_a_freeze_held_up(story, frozen, excuse):
    story.history.writes += [
        Write(1, "batch", "batch-0", "PATCH", "/leases/volcano-py-batch", 200),
        Write(2, "batch", "batch-0", "POST", "/pods/a/binding", 201),
        Write(3, "batch", "batch-1", "PATCH", "/leases/volcano-py-batch", 200),
        Write(4, "batch", "batch-0", "POST", "/pods/b/binding", 201),
        Write(9, "batch", "batch-0", "POST", "/pods/c/binding", 201),
        Write(9, "batch", "batch-0", "POST", "/events", 201),
    ]
    story.history.troubles.append(Trouble("freeze", frozen, 2, 4))
    assert story.verdict() == [("one writer", excuse), ("one writer", "")]


@pytest.mark.parametrize(
    ("status", "log", "troubled", "fires"),
    [
        (1, "lost the Lease", "agent-0", False),
        (1, "cannot reach the API server", "batch-0", False),
        (1, "cannot reach the API server", "agent-0", True),
        (1, "out of memory", "batch-0", True),
        (0, "lost the Lease", "batch-0", True),
        (1, "Traceback\nlost the Lease", "batch-0", True),
        (1, "rebuilding the cache\nlost the Lease", "batch-0", True),
    ],
)
def test_a_process_ends_cleanly_for_a_lease_or_a_fault(story, status, log, troubled, fires):
    story.history.troubles.append(Trouble("refuse", troubled, time.time()))
    replica = SimpleNamespace(name="batch-0", process=SimpleNamespace(wait=lambda: status, log=log))
    # A real Fleet needs a cluster.
    fleet = SimpleNamespace(
        replicas=[replica], findings=[], exits=Counter(), lease_seconds=15, _history=story.history
    )
    Fleet._judge_exit(fleet, replica)
    found = [*fleet.findings, *Fleet.complaints(fleet)]
    assert [finding.rule for finding in found] == ["process"] * fires


@pytest.mark.parametrize(
    ("effect", "down", "back", "fires"),
    [
        ("NoExecute", NODE_LOST_SECONDS, 0, False),
        ("NoExecute", NODE_LOST_SECONDS, 2, False),
        ("NoExecute", NODE_LOST_SECONDS, 20, True),
        ("NoExecute", NODE_LOST_SECONDS - 2, 0, True),
        ("NoSchedule", NODE_LOST_SECONDS, 0, True),
    ],
)
def test_a_pod_is_lost_only_while_its_node_has_long_been_tainted(story, effect, down, back, fires):
    story.gang("job", 1)
    story.bind("job", 0)
    taint = {"key": "node.kubernetes.io/unreachable", "timeAdded": rfc3339(story.now)}
    for taints in [[taint | {"effect": effect}]] * down + [[]] * back:
        story.amend("Node", "node-0", "spec", taints=taints)
    story.edit("job-0", "status", conditions=[LOST])
    assert story.verdict() == [("lost node", "")] * fires


@pytest.mark.parametrize(("node", "expected"), [(4, []), (0, [("node room", "")])])
def test_a_lost_pod_keeps_its_room_but_costs_its_queue_nothing(story, node, expected):
    story.gang("old", 4)
    story.bind("old", 0, 1, 2, 3)
    taint = {"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}
    story.amend("Node", "node-0", "spec", taints=[taint | {"timeAdded": rfc3339(0)}])
    story.edit("old-0", "status", conditions=[LOST])
    story.gang("new", 1)
    story.bind("new", node)
    assert story.verdict() == expected


@pytest.mark.parametrize(
    ("change", "fires"),
    [({"succeeded": 3}, False), ({"succeeded": 1}, True), ({"succeeded": 0, "version": 1}, False)],
)
def test_only_a_restart_undoes_a_success(story, change, fires):
    status = {"state": {"phase": "Running"}, "succeeded": 2}
    story.put({"kind": "Job", "metadata": {"namespace": "a", "name": "job"}, "status": status})
    story.amend("Job", "a/job", "status", **change)
    assert story.verdict() == [("success", "")] * fires
