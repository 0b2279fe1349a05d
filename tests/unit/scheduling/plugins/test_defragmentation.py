from collections import Counter
from pathlib import Path
from random import Random

import pytest

from tests.unit.support.making_room import config
from tests.unit.support.sim import GPU, OWNER, Sim, resources
from volcano_py.api import keys
from volcano_py.api.disruption_budget import DISRUPTION_BUDGET
from volcano_py.api.keys import RESTARTABLE
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.sandbox import devices

PRESET = (Path(__file__).parents[4] / "examples/gpu-cluster.conf").read_text()
MARKED = {"annotations": {RESTARTABLE: "true"}}
NPU = "huawei.com/Ascend910"


def defragmenting(arguments="", *others, actions="shuffle"):
    plugin = ("defrag", f"{{defrag.waitSeconds: 0, {arguments}}}")
    return Sim(config(plugin, "pdb", *others, actions=actions))


def scattered(arguments="", **small):
    """Eight GPUs are free, and only `small` can make way."""
    sim = defragmenting(arguments)
    sim.add_nodes(2, gpus=8)
    sim.start("small", ["n0"], gpus=4, **small)
    sim.start("fixed", ["n1"], gpus=4, owner=None)
    sim.submit("large", gpus=8)
    return sim


def test_a_whole_node_is_cleared_among_a_hundred_in_the_fewest_moves():
    random, sim = Random(0), Sim(PRESET)
    nodes = sim.add_nodes(100, **{NPU: 8})
    fewest = 8
    sim.start("training", nodes[:20], age=10, **{NPU: 4})
    for node in nodes[20:]:
        sizes = random.choice([(1, 1, 1, 1), (1, 1, 1, 1, 1), (2, 1, 1), (2, 2, 1), (3, 2), (5,)])
        for index, size in enumerate(sizes):
            sim.start(f"{node}-{index}", [node], age=random.randint(1, 600), **{NPU: size})
        fewest = min(fewest, len(sizes)) if max(sizes) <= 4 else fewest
    before = sim.bound()
    sim.submit("large", **{NPU: 8})
    sim.run(59)
    assert not sim.evicted
    sim.run(1)
    assert len(sim.evicted) == fewest == 2
    after = sim.let_victims_go(recreate=True)
    assert after.keys() == {*before, "large-0"}
    assert {pod for pod in before if after[pod] != before[pod]} == set(sim.evicted)
    assert not any(pod.startswith("training") for pod in sim.evicted)


def test_both_ends_of_a_move_are_held_against_other_work():
    sim = scattered()
    sim.run()
    assert sim.evicted == ["small-0"]
    sim.submit("rival", gpus=1, priority=1)
    sim.delete(POD, "small-0")
    assert sim.run(30) == {"fixed-0": "n1", "large-0": "n0"}
    sim.add_pod("small-again", group="small", gpus=4)
    assert sim.run(1) == {"fixed-0": "n1", "large-0": "n0", "small-again": "n1"}
    assert not sim.cluster.holds


def test_a_destination_is_given_up_if_no_replacement_comes():
    sim = scattered()
    sim.run()
    sim.submit("rival", gpus=1)
    assert "rival-0" not in sim.let_victims_go()
    assert "rival-0" in sim.run(60)


def test_replicas_move_singly_and_their_replacements_may_have_new_names():
    sim, owner = defragmenting(), OWNER | {"uid": "web"}
    sim.add_nodes(3, gpus=8)
    for index, node in enumerate(["n0", "n1", "n1", "n2", "n2"]):
        sim.add_pod(f"web-{index}", node=node, gpus=3, owner=owner)
    sim.add_node("spare", gpus=3)
    sim.submit("large", gpus=8)
    sim.run()
    assert sim.evicted == ["web-0"]
    sim.add_pod("web-new", gpus=3, owner=owner)
    assert sim.run(1)["web-new"] == "spare"
    assert sim.let_victims_go()["large-0"] == "n0"


@pytest.mark.parametrize(
    "small",
    [
        {"owner": None},
        {"owner": OWNER | {"kind": "DaemonSet", "uid": "d"}},
        {"priority": 1},
        {"annotations": {keys.PREEMPTABLE: "false"}},
        {"spec": {"nodeSelector": {"kubernetes.io/hostname": "n0"}}},
    ],
    ids=["no owner", "a daemon", "higher priority", "protected", "no destination"],
)
def test_some_pods_stay(small):
    sim = scattered(**small)
    sim.run(3600)
    assert not sim.evicted


def test_a_disruption_budget_holds_for_moves():
    sim = scattered()
    sim.put(DISRUPTION_BUDGET, "all", spec={"selector": {}}, status={"currentHealthy": 2})
    sim.run()
    assert not sim.evicted


def test_a_dearer_node_is_cleared_when_the_pods_of_the_cheapest_would_not_all_fit():
    sim = defragmenting()
    sim.add_nodes(2, gpus=8)
    for name, gpus in (("a", 3), ("b", 2), ("c", 1)):
        sim.add_node(name, gpus=gpus)
    for name, node, gpus in (("p", "n0", 3), ("q", "n0", 3), ("r", "n1", 3), ("s", "n1", 2)):
        sim.start(name, [node], gpus=gpus, age=1000 * (node == "n1"))
    sim.start("t", ["n1"], gpus=1)
    sim.submit("large", gpus=8)
    sim.run()
    assert sorted(sim.evicted) == ["r-0", "s-0", "t-0"]
    assert len(sim.let_victims_go(recreate=True)) == 6


@pytest.mark.parametrize(("marks", "victims"), [({}, 0), (MARKED, 2)], ids=["plain", "restartable"])
@pytest.mark.parametrize("minimum", [1, 2])
def test_a_gang_moves_only_whole_and_only_if_restartable(marks, victims, minimum):
    sim = defragmenting()
    sim.start("pair", sim.add_nodes(2, gpus=8), minimum=minimum, gpus=4, **marks)
    sim.submit("large", gpus=8)
    sim.run()
    assert len(sim.evicted) == victims
    assert len(sim.let_victims_go(recreate=True)) == (3 if victims else 2)


def test_of_two_gangs_the_one_that_loses_less_work_moves():
    sim = defragmenting()
    nodes = sim.add_nodes(4, gpus=8)
    sim.start("old", nodes[:2], gpus=4, age=9000, **MARKED)
    sim.start("young", nodes[2:], gpus=4, age=60, **MARKED)
    sim.submit("large", gpus=8)
    sim.run()
    assert sim.evicted == ["young-0", "young-1"]


def test_moves_wait_for_the_budget():
    sim = defragmenting("defrag.maxMoves: 1, defrag.interval: 10m")
    for node in sim.add_nodes(4, gpus=8):
        sim.start(node, [node], gpus=4)
    for name in "ab":
        sim.submit(name, gpus=8)
    sim.run()
    sim.let_victims_go(recreate=True)
    sim.run(598)
    assert len(sim.evicted) == 1
    sim.run(1)
    assert len(sim.let_victims_go(recreate=True)) == 6


def test_a_dry_run_names_each_move_once_and_makes_none():
    sim = scattered("defrag.dryRun: true")
    for _ in range(3):
        sim.patch(NODE, "n0", metadata={"labels": {"tick": str(sim.now)}})
        sim.run(5)
    (proposal,) = sim.scheduler.policy.plugins["defrag"].budget.proposals
    assert proposal.message == "would be moved for PodGroup team/large, from n0 to n1"
    assert not sim.evicted
    assert not sim.cluster.holds


def test_a_gang_that_holds_a_reservation_is_served_by_a_move():
    sim = Sim(PRESET.replace("minAccelerators: 16", "minAccelerators: 8"))
    sim.add_nodes(2, gpus=8)
    sim.start("small", ["n0"], gpus=4, annotations={keys.PREEMPTABLE: "false"})
    sim.start("other", ["n1"], gpus=4, owner=None)
    sim.submit("large", gpus=8)
    sim.run(3600)
    assert sim.cluster.holds.by_gang
    sim.patch(POD, "small-0", metadata={"annotations": {keys.PREEMPTABLE: None}})
    sim.run(5)
    assert sim.let_victims_go(recreate=True) == {"small-0": "n1", "other-0": "n1", "large-0": "n0"}


def test_a_move_may_clear_room_that_a_later_reservation_holds():
    reserving = "{reservation.waitSeconds: 0, reservation.maxShare: 1}"
    sim = defragmenting("", ("reservation", reserving))
    sim.add_nodes(2, gpus=8)
    sim.start("fixed", ["n0"], gpus=5, owner=None)
    sim.start("small", ["n1"], gpus=3, annotations={keys.PREEMPTABLE: "false"}, age=1)
    sim.patch(POD, "fixed-0", metadata={"annotations": {keys.RUNNING_ESTIMATE: "1h"}})
    for name in ("first", "second"):
        sim.submit(name, gpus=8)
        sim.run(1)
    holds = sim.cluster.holds.by_gang
    assert {gang.key: hold.seats[0].node for gang, hold in holds.items()} == {
        "team/first": "n0",
        "team/second": "n1",
    }
    sim.patch(POD, "small-0", metadata={"annotations": {keys.PREEMPTABLE: None}})
    sim.run(5)
    assert sim.let_victims_go(recreate=True) == {"small-0": "n0", "fixed-0": "n0", "first-0": "n1"}


def test_nodes_are_emptied_on_a_period_and_stay_empty():
    sim = Sim(
        PRESET.replace("name: defrag", "{name: defrag, arguments: {defrag.emptyNodes: true}}")
    )
    for node, gpus in zip(sim.add_nodes(4, gpus=8), (5, 2, 4, 2), strict=True):
        sim.start(node, [node], gpus=gpus, age=gpus)
    sim.run()
    sim.run(599)
    assert not sim.evicted
    sim.run(1)
    assert sorted(sim.evicted) == ["n1-0", "n3-0"]
    for name in "ab":
        sim.submit(name, gpus=1)
    sim.run()
    for _ in range(3):
        sim.let_victims_go(recreate=True)
        sim.run(600)
    sim.submit("c", gpus=1)
    assert (len(sim.run()), set(sim.bound().values()), len(sim.evicted)) == (7, {"n0", "n2"}, 2)


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(n, marks=pytest.mark.long) for n in range(8, 300))]
)
def test_moved_pods_all_land_and_the_cluster_settles(seed):
    random, contested = Random(seed), seed % 2
    others = [("reservation", "{reservation.waitSeconds: 2}")] * contested
    actions = "shuffle, preempt, reclaim" if contested else "shuffle"
    sim = defragmenting("defrag.emptyNodes: true, defrag.interval: 5s", *others, actions=actions)
    nodes, used = sim.add_nodes(5, cpu=16, gpus=8), Counter()
    sim.add_queue("capped", capability=resources(gpus=12))
    gangs = {}
    for number in range(8):
        gpus, homes = random.randint(1, 3), random.sample(nodes, random.choice([1, 1, 1, 2]))
        if all(used[node] + gpus <= 5 for node in homes):
            used.update(dict.fromkeys(homes, gpus))
            options = random.choice([{}, MARKED]) | {"queue": "capped" if number < 2 else "default"}
            gangs[f"g{number}"] = sim.start(f"g{number}", homes, gpus=gpus, cpu=2, **options)
    for number in range(12):
        if number < 5:
            size, gpus = random.randint(1, 2), random.choice([1, 4, 6, 8])
            name, priority = f"w{number}", random.randrange(2)
            gangs[name] = sim.submit(name, size, gpus=gpus, cpu=2, priority=priority, **MARKED)
        running = sim.run(3).keys()
        leaving = {n for n, pod in sim.pods().items() if "deletionTimestamp" in pod["metadata"]}
        for pods in gangs.values():
            assert len(set(pods) & (running - leaving)) in (0, len(pods)), "a gang was broken"
        assert sim.let_victims_go(recreate=True).keys() >= running or contested
    settled = (len(sim.evicted), sim.bound())
    for _ in range(3):
        sim.run(700)
        assert (len(sim.evicted), sim.let_victims_go(recreate=True)) == settled


def test_the_preset_moves_no_job_that_has_more_than_a_node_hour_to_lose():
    for minutes, moved in ((110, ["small-0"]), (130, [])):
        sim = Sim(PRESET)
        sim.add_nodes(2, gpus=8)
        sim.start("small", ["n0"], gpus=4, age=60 * minutes)
        sim.start("other", ["n1"], gpus=4, owner=None)
        sim.submit("large", gpus=8)
        sim.run(60)
        assert sim.evicted == moved


@pytest.mark.parametrize("twin", [False, True], ids=["alone", "behind a long twin"])
def test_a_move_serves_a_gang_that_may_borrow_reserved_room(twin):
    reserving = "{reservation.waitSeconds: 0, reservation.minAccelerators: 8}"
    sim = defragmenting("", ("reservation", reserving))
    sim.add_nodes(3, gpus=8)
    hour = {"annotations": {keys.RUNNING_ESTIMATE: "1h"}}
    sim.start("fixed", ["n0"], gpus=2, owner=None, **hour)
    sim.start("small", ["n0"], gpus=3, **hour)
    sim.start("others", ["n1", "n2"], gpus=5, owner=None)
    sim.submit("holder", gpus=8)
    sim.run(1)
    if twin:
        sim.submit("long", gpus=6)
    sim.submit("short", gpus=6, annotations={keys.RUNNING_ESTIMATE: "10m"})
    sim.run(5)
    assert sim.evicted == ["small-0"]
    assert sim.let_victims_go(recreate=True)["short-0"] == "n0"


def test_a_gang_that_could_use_a_lower_ones_reserved_devices_meets_no_error():
    sim = defragmenting("", ("reservation", "{reservation.waitSeconds: 10}"))
    sim.expects_faults = True
    sim.add(devices.device_class(extendedResourceName=GPU))
    sim.add(devices.gpu_slice(sim.add_node("dra"), 4))
    sim.submit("small", gpus=2, **MARKED)
    sim.run()
    sim.add_nodes(2, gpus=2)
    sim.submit("low", gpus=4, priority=-1)
    sim.run(20)
    assert sim.gang("low") in sim.cluster.holds.by_gang
    sim.submit("high", gpus=4, priority=5)
    sim.run(1)
    assert sim.cluster.faults.unreported == []
