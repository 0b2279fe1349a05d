from random import Random

import pytest

from tests.unit.support.making_room import config
from tests.unit.support.sim import GPU, Sim
from volcano_py.api import keys
from volcano_py.api.base import rfc3339
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.scheduling.memory.victim_table import VictimTable


def reserving(arguments=""):
    plugin = (
        "reservation",
        f"{{reservation.waitSeconds: 0, reservation.minAccelerators: 8, {arguments}}}",
    )
    return Sim(config(plugin, actions=""))


def lasting(seconds):
    return {"annotations": {keys.RUNNING_ESTIMATE: f"{seconds}s"}}


def held(sim):
    return {
        gang.key: sorted(s.node for s in h.seats) for gang, h in sim.cluster.holds.by_gang.items()
    }


@pytest.mark.parametrize(
    ("plugins", "starts"),
    [([("sla", "{sla-waiting-time: 2m}")], range(120, 182)), ([], [None])],
    ids=["with an SLA", "without"],
)
def test_a_stream_of_small_pods_starves_a_large_one_only_until_its_deadline(plugins, starts):
    sim = Sim(config(*plugins, actions=""))
    sim.add_nodes(1, gpus=8)
    ends = {sim.add_pod(f"first-{n}", node="n0", gpus=1): 7 * n + 5 for n in range(8)}
    sim.add_pod("large", gpus=8)
    started = None
    for second in range(1, 300):
        for name in [name for name, end in ends.items() if end == second]:
            sim.delete(POD, name)
            sim.add_pod(f"small-{second}", gpus=1)
        for name in sim.run(1):
            ends.setdefault(name, second + 60 if name != "large" else 0)
        started = started or (second if "large" in ends else None)
    assert started in starts


@pytest.mark.parametrize(
    ("short", "runs"),
    [
        (lasting(1800), True),
        ({"spec": {"activeDeadlineSeconds": 3600}}, True),
        (lasting(3601), False),
        ({}, False),
    ],
    ids=["estimate", "deadline", "too long", "unknown"],
)
def test_only_work_that_ends_in_time_backfills(short, runs):
    sim = reserving()
    sim.add_nodes(2, gpus=8)
    (resident,) = sim.start("resident", ["n0"], gpus=8, **lasting(3600))
    sim.submit("large", 2, gpus=8, group={"minResources": {GPU: 16}})
    sim.run()
    assert sim.get(POD_GROUP, "large")["status"]["expectedStartTime"] == rfc3339(sim.now + 3600)
    sim.submit("short", gpus=4, **short)
    assert ("short-0" in sim.run()) == runs
    sim.now += 3600
    sim.finish(resident, *sim.bound("short"))
    assert len(sim.run().keys() & {"large-0", "large-1"}) == 2
    assert "expectedStartTime" not in sim.get(POD_GROUP, "large")["status"]


@pytest.mark.parametrize("evicts", [True, False])
def test_a_pod_that_outlasts_its_estimate_in_reserved_room_is_evicted(evicts):
    sim = reserving(f"reservation.evictOverruns: {evicts}")
    sim.add_nodes(2, gpus=8)
    (resident,) = sim.start("resident", ["n0"], gpus=8, age=1, **lasting(101))
    sim.submit("large", 2, gpus=8)
    sim.run()
    sim.submit("liar", gpus=4, **lasting(50))
    assert "liar-0" in sim.run()
    sim.run(100)
    sim.finish(resident)
    sim.run(9)  # The grace period runs from the end of its estimate.
    assert not sim.evicted
    sim.run(1)
    assert sim.evicted == ["liar-0"] * evicts
    assert ("large-0" in sim.let_victims_go(recreate=True)) == evicts


def test_without_estimates_the_emptiest_nodes_are_held_and_servers_are_not_waited_for():
    sim = reserving()
    sim.add_nodes(4, gpus=8)
    for node, gpus in (("n0", 6), ("n1", 2), ("n2", 4)):
        sim.start(node, [node], gpus=gpus)
    owner = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": "w",
        "uid": "w",
        "controller": True,
    }
    sim.start("server", ["n3"], gpus=1, owner=owner)
    sim.submit("large", 2, gpus=8)
    sim.run()
    assert held(sim) == {"team/large": ["n1", "n2"]}
    assert "expectedStartTime" not in sim.get(POD_GROUP, "large")["status"]


def test_a_gang_that_can_never_fit_reserves_nothing():
    sim = reserving()
    sim.add_nodes(2, gpus=8)
    sim.add_pod("foreign", node="n0", gpus=1, foreign=True)
    sim.submit("too-many", 2, gpus=8)
    sim.submit("too-wide", gpus=9)
    sim.run()
    assert held(sim) == {}


@pytest.mark.parametrize(("size", "holders"), [(1, 2), (6, 1)])
def test_the_share_held_is_bounded_but_one_gang_may_always_hold(size, holders):
    sim = reserving()
    sim.start("resident", sim.add_nodes(8, gpus=8), gpus=7)
    for name in "abcd":
        sim.submit(name, size, gpus=8)
    sim.run()
    assert list(map(len, held(sim).values())) == [size] * holders


@pytest.mark.parametrize(("size", "holder"), [(2, "team/older"), (3, "team/younger")])
def test_a_gang_that_needs_most_of_the_cluster_holds_before_an_older_one(size, holder):
    sim = reserving("reservation.maxShare: 0")
    sim.start("running", sim.add_nodes(4, gpus=8), gpus=4)
    sim.submit("older", gpus=8)
    sim.run(10)
    sim.submit("younger", size, gpus=8)
    sim.run(1)
    assert list(held(sim)) == [holder]


@pytest.mark.parametrize(
    ("size", "nodes"), [(3, ["n1", "n2", "n3"]), (2, ["n0", "n1"])], ids=["must end", "need not"]
)
def test_an_idle_node_stays_open_if_a_gang_that_must_end_first_frees_enough(size, nodes):
    sim = reserving()
    _, *busy = sim.add_nodes(4, gpus=8)
    sim.start("running", busy[:size], gpus=8)
    for node in busy[size:]:
        sim.start(node, [node], gpus=8)
    sim.submit("large", size, gpus=8)
    sim.run()
    assert held(sim) == {"team/large": nodes}
    sim.submit("small", gpus=1)
    assert ("small-0" in sim.run()) == ("n0" not in nodes)


@pytest.mark.parametrize(
    ("annotations", "holder"),
    [
        ({keys.RUNNING_ESTIMATE: "100s"}, "team/older"),
        ({keys.RUNNING_ESTIMATE: "200s"}, "team/younger"),
        ({}, "team/younger"),
        ({"sla-waiting-time": "1s"}, "team/older"),
    ],
    ids=["short", "long", "no estimate", "with an SLA"],
)
def test_a_giant_lets_those_go_first_that_would_have_ended_before_it(annotations, holder):
    sim = Sim(config(("reservation", "{reservation.waitSeconds: 0}"), "sla", actions=""))
    sim.start("running", sim.add_nodes(2, gpus=8), gpus=4)
    sim.submit("older", 2, gpus=8)
    sim.patch(POD_GROUP, "older", metadata={"annotations": annotations})
    sim.run(100)
    sim.submit("younger", 2, gpus=8, **lasting(50))
    sim.run(1)
    assert list(held(sim)) == [holder]


@pytest.mark.parametrize("borrower", [lasting(60), {"priority": 1}], ids=["short", "urgent"])
def test_reserved_room_that_comes_free_wakes_a_sleeper_that_may_borrow_it(borrower):
    sim = reserving()
    sim.add_nodes(1, gpus=8)
    sim.start("resident", ["n0"], gpus=4, **lasting(3600))
    (brief,) = sim.start("brief", ["n0"], gpus=4, **lasting(10))
    sim.submit("large", gpus=8)
    sim.submit("long", gpus=4, **lasting(7200))
    sim.run(1)
    sim.submit("borrower", gpus=4, **borrower)
    assert "borrower-0" not in sim.run(1)
    sim.finish(brief)
    assert sim.run(1).keys() & {"long-0", "borrower-0"} == {"borrower-0"}


def test_a_short_gang_that_lost_its_reservation_is_woken_to_borrow():
    sim = reserving()
    sim.add_nodes(2, gpus=8)
    sim.start("resident", ["n0"], gpus=8, **lasting(3600))
    (brief,) = sim.start("brief", ["n1"], gpus=8, **lasting(600))
    sim.submit("short", gpus=8, **lasting(60))
    sim.run(1)
    assert list(held(sim)) == ["team/short"]
    sim.submit("giant", 2, gpus=8)
    sim.run(1)
    assert list(held(sim)) == ["team/giant"]
    sim.finish(brief)
    assert sim.run(1).get("short-0") == "n1"


@pytest.mark.parametrize("borrower", [lasting(60), {"priority": 1}], ids=["short", "urgent"])
def test_a_borrower_is_woken_by_the_pod_that_it_must_be_near(borrower):
    sim = reserving()
    sim.add_nodes(1, gpus=8)
    sim.start("resident", ["n0"], gpus=4, **lasting(3600))
    sim.submit("large", gpus=8)
    sim.run(1)
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"a": "b"}}}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    sim.submit("borrower", gpus=4, spec={"affinity": affinity}, **borrower)
    assert "borrower-0" not in sim.run(1)
    sim.add_pod("cache", node="n0", labels={"a": "b"})
    assert "borrower-0" in sim.run(1)


def test_higher_priority_may_use_reserved_room():
    sim = reserving()
    sim.start("resident", sim.add_nodes(1, gpus=8), gpus=4)
    sim.submit("large", gpus=8)
    sim.run()
    sim.submit("peer", gpus=1)
    sim.submit("urgent", gpus=1, priority=1)
    assert sim.run().keys() == {"resident-0", "urgent-0"}


@pytest.mark.parametrize(
    "seed", [*range(10), *(pytest.param(n, marks=pytest.mark.long) for n in range(10, 100))]
)
def test_with_true_estimates_backfill_never_delays_the_reserved_gang(seed):
    random, sim = Random(seed), reserving()
    nodes, ends = sim.add_nodes(4, gpus=8), {}
    for index, node in enumerate(nodes * 2):
        length = random.randint(2, 40)
        (pod,) = sim.start(f"r{index}", [node], gpus=random.randint(1, 4), **lasting(length))
        ends[pod] = length
    size = random.randint(1, 4)
    earliest = sorted(max(ends[f"r{n}-0"], ends[f"r{n + 4}-0"]) for n in range(4))[size - 1]
    sim.submit("large", size, gpus=8)
    sim.run()
    lengths = {}
    for second in range(1, earliest + 1):
        sim.now += 1
        for pod in [pod for pod, end in ends.items() if end == second]:
            sim.delete(POD, pod)
        length = random.randint(1, 30)
        (pod,) = sim.submit(f"s{second}", gpus=random.randint(1, 4), **lasting(length))
        lengths[pod] = length
        for pod in sim.run().keys() & lengths.keys():
            ends.setdefault(pod, second + lengths[pod])
    assert len(sim.bound("large")) == size
    assert not sim.evicted


def test_an_absurd_estimate_counts_as_none():
    sim = reserving()
    sim.start("resident", sim.add_nodes(1, gpus=8), gpus=4, **lasting(5 * 10**11))
    sim.submit("large", gpus=8)
    sim.run()
    assert held(sim) == {"team/large": ["n0"]}
    assert "expectedStartTime" not in sim.get(POD_GROUP, "large")["status"]


def test_a_pod_that_was_there_before_the_reservation_may_overrun():
    sim = reserving()
    sim.add_nodes(1, gpus=8)
    sim.submit("large", 0, minimum=1)
    sim.run(100)
    sim.start("resident", ["n0"], gpus=4, age=10, **lasting(20))
    sim.add_pod("large-0", group="large", gpus=8)
    sim.run()
    sim.run(3600)
    assert (held(sim), sim.evicted) == ({"team/large": ["n0"]}, [])


def test_a_later_reservation_on_the_same_node_does_not_void_a_nomination():
    sim = Sim(config(("sla", "{}"), actions="preempt"))
    sim.add_nodes(1, gpus=8)
    sim.start("low", ["n0"], gpus=4)
    sim.start("peer", ["n0"], gpus=4, priority=1)
    sim.submit("nominee", gpus=4, priority=1)
    sim.run()
    sim.submit("patient", gpus=4, priority=1)
    sim.patch(POD_GROUP, "patient", metadata={"annotations": {"sla-waiting-time": "1s"}})
    for _ in range(2):
        sim.run(30)
    assert held(sim) == {"team/nominee": ["n0"], "team/patient": ["n0"]}
    assert sim.let_victims_go().keys() == {"peer-0", "nominee-0"}


@pytest.mark.parametrize(("size", "holds"), [(60, True), (61, False)], ids=["all", "too many"])
def test_a_drain_makes_no_pass_over_all_pods_for_each_running_gang(monkeypatch, size, holds):
    sim = reserving()
    for node in sim.add_nodes(60, gpus=8):
        sim.start(node, [node], gpus=8)
    passes, room_without = [], VictimTable.room_without
    monkeypatch.setattr(
        VictimTable, "room_without", lambda *a: passes.append(a) or room_without(*a)
    )
    sim.submit("large", size, gpus=8)
    sim.run()
    assert bool(held(sim)) is holds
    assert 0 < len(passes) < 30


@pytest.mark.parametrize("actions", ["", "reclaim"])
@pytest.mark.parametrize("turn", ["the holder goes beyond its share", "its own work ends"])
def test_a_gang_takes_reserved_room_as_soon_as_it_is_owed(turn, actions):
    plugin = "reservation", "{reservation.waitSeconds: 0, reservation.minAccelerators: 16}"
    sim, own_work = Sim(config(plugin, actions=actions, sharing="capacity")), "ends" in turn
    sim.add_nodes(3, gpus=8)
    sim.add_queue("owner", deserved={GPU: "8"})
    sim.add_queue("holder", deserved={GPU: "8" if own_work else "16"})
    sim.add_queue("resident", deserved={GPU: "16"}, reclaimable=False)
    sim.start("soon", ["n1"], queue="resident", gpus=8, **lasting(3600))
    sim.start("late", ["n2"], queue="resident", gpus=6, **lasting(7200))
    own = sim.start("own", ["n2"], queue="owner", gpus=1) if own_work else []
    sim.submit("large", 2, queue="holder", gpus=8)
    sim.run()
    sim.submit("owed", queue="owner", gpus=8)
    assert "owed-0" not in sim.run(1)
    assert held(sim) == {"team/large": ["n0", "n1"]}

    if own_work:
        sim.finish(*own)
    else:
        sim.start("further", ["n2"], queue="holder", gpus=1)

    assert sim.run(5).get("owed-0") == "n0"


@pytest.mark.parametrize("actions", ["", "preempt, reclaim"])
def test_a_gang_takes_reserved_room_as_soon_as_its_share_has_grown(actions):
    plugin = "reservation", "{reservation.waitSeconds: 0, reservation.minAccelerators: 16}"
    sim = Sim(config(plugin, actions=actions))
    sim.add_nodes(5, gpus=8)
    sim.add_queue("owner", guarantee={"resource": {GPU: "1"}})
    sim.add_queue("resident", weight=2, reclaimable=False)
    sim.add_queue("holder")
    sim.add_queue("third")
    sim.start("a", ["n1", "n2", "n3"], queue="resident", gpus=8)
    sim.start("b", ["n4"], queue="resident", gpus=7)
    sim.start("own", ["n4"], queue="owner", gpus=1)
    sim.submit("large", 2, queue="holder", gpus=8)
    sim.run()
    on_a_full_node = {"nodeSelector": {"kubernetes.io/hostname": "n2"}}
    sim.submit("other", queue="third", gpus=8, spec=on_a_full_node)
    sim.run(1)
    sim.submit("owed", queue="owner", gpus=8)
    assert "owed-0" not in sim.run(100)

    sim.remove_pod("other-0")
    sim.delete(POD_GROUP, "other")

    assert sim.run(5).get("owed-0") == "n0"
