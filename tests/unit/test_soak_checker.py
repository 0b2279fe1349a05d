"""Each rule of the soak's checker fires on a short history, and not on its lawful twin."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.soak.checker.history import Trouble, Write
from tests.soak.checker.picture import NEVER_FITS
from tests.unit.soak_story import Story
from volcano_py.sandbox import devices
from volcano_py.sandbox.manifests import KUBE_SCHEDULER

RACK = {"mode": "hard", "highestTierAllowed": 1}


@pytest.fixture
def story():
    return Story()


def test_the_checker_loads_nothing_of_the_product():
    program = (
        "import sys, tests.soak.checker.rest, tests.soak.checker.safety;"
        "print([name for name in sys.modules if name.startswith('volcano_py')])"
    )
    root = Path(__file__).parents[2]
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
        ({"minimum": 1, "annotations": {"volcano.sh/preemptable": "false"}}, 1, True),
    ],
)
def test_a_gang_of_ours_loses_surplus_pods_or_all(story, options, victims, fires):
    story.gang("job", 2, **options)
    story.bind("job", 0, 1)
    for number in range(victims):
        story.evict(f"job-{number}")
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


def test_only_the_holder_of_the_lease_writes_but_for_what_a_freeze_held_up(story):
    story.history.writes += [
        Write(1, "batch", "batch-0", "PATCH", "/leases/volcano-py-batch", 200),
        Write(2, "batch", "batch-0", "POST", "/pods/a/binding", 201),
        Write(3, "batch", "batch-1", "PATCH", "/leases/volcano-py-batch", 200),
        Write(4, "batch", "batch-0", "POST", "/pods/b/binding", 201),
        Write(9, "batch", "batch-0", "POST", "/pods/c/binding", 201),
    ]
    story.history.troubles.append(Trouble("freeze", "batch-0", 2, 4))
    frozen = "in flight when its process was frozen"
    assert story.verdict() == [("one writer", frozen), ("one writer", "")]
