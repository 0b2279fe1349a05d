"""Shares of HAMi's cards. Sim checks after each bind that no card is overfull."""

from random import Random

import pytest
from prometheus_client import REGISTRY

from tests.unit.support.devices import CAPACITY
from tests.unit.support.making_room import config
from tests.unit.support.sim import Sim
from tests.vgpu_cards import (
    ASSIGNED,
    CORES,
    MEMORY,
    NUMBER,
    REGISTER,
    TO_ALLOCATE,
    card,
    limits,
    registration,
    shares,
)
from volcano_py.accounting.meter import WHOLE
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD, PodObject
from volcano_py.cluster.audit import drifts, recount
from volcano_py.errors import UserError
from volcano_py.explanation.overview import Overview
from volcano_py.runtime.accounting.charges import accelerator_shares, charges_of
from volcano_py.runtime.metrics.card_gauges import CardGauges
from volcano_py.sandbox import devices
from volcano_py.simulation.redaction import redacted


def add_node(sim, name, *cards):
    annotations, allocatable = registration(cards)
    sim.add_node(name, annotations=annotations, **allocatable)


def sim_with(*cards, conf=None):
    sim = Sim(conf or config())
    sim.seconds_per_pod = 1
    add_node(sim, "n", *cards)
    return sim


def asking(*containers):
    named = [{"name": f"c{n}", "resources": {"limits": c}} for n, c in enumerate(containers)]
    return {"containers": named}


def add(sim, name, annotations=(), **asked):
    sim.add_pod(name, spec=asking(limits(**asked)), annotations=dict(annotations))
    return shares(sim.get(POD, name)) if name in sim.run() else str(sim.refusal(name))


def cards_of(sim):
    return {name: [uuid for uuid, *_ in shares(pod)] for name, pod in sim.pods().items()}


def deviceshare(**arguments):
    return config(("deviceshare", str({f"deviceshare.{k}": v for k, v in arguments.items()})))


@pytest.mark.parametrize(
    ("asked", "given"),
    [
        ({"memory": 3000, "cores": 20}, [("a", 3000, 20)]),
        ({}, [("a", 16000, 0)]),
        ({"percentage": 25}, [("a", 4000, 0)]),
        ({"number": 2, "memory": 9000, "cores": 60}, [("a", 9000, 60), ("b", 9000, 60)]),
        ({"number": 2, "percentage": 50}, [("a", 8000, 0), ("b", 16000, 0)]),
        ({"memory": 20000}, [("b", 20000, 0)]),
    ],
)
def test_amounts_are_of_each_card_and_the_queue_pays_what_was_assigned(asked, given):
    sim = sim_with(card("a"), card("b", memory=32000))
    assert add(sim, "p", **asked) == given
    for _ in range(2):
        allocated = sim.cluster.queues.by_name["default"].allocated
        assert allocated[NUMBER] == len(given)
        assert allocated[MEMORY] == sum(memory for _, memory, _ in given)
        assert allocated.get(CORES, 0) == sum(cores for *_, cores in given)
        sim.restart()
        sim.run()


def test_the_binding_has_a_place_for_each_container_and_lists_only_what_the_kubelet_will_ask_for():
    sim = sim_with(card("a"))
    sim.add_pod("p", spec=asking({}, limits(memory=1000, cores=10), limits(None, memory=2000)))
    sim.run()
    assert dict(sim.plans[0].binds[0].annotations) == {
        "volcano.sh/vgpu-node": "n",
        "volcano.sh/bind-phase": "allocating",
        ASSIGNED: ";a,NVIDIA,1000,10:;a,NVIDIA,2000,0:",
        TO_ALLOCATE: ";a,NVIDIA,1000,10:;",
    }


@pytest.mark.parametrize(
    ("residents", "asked", "reason"),
    [
        ([{"memory": 10000}] * 2, {"memory": 7000}, f"1 whose cards have too little {MEMORY} left"),
        ([{"memory": 1, "cores": 60}] * 2, {"memory": 1, "cores": 50}, f"too few {CORES} left"),
        ([{"memory": 1, "cores": 50}] * 4, {"memory": 1}, "no slot or no cores left"),
        ([{"number": 2, "memory": 1}], {"memory": 1, "cores": 100}, f"too few {CORES} left"),
        ([{"memory": 1, "cores": 100}] * 2, {"memory": 1}, "no slot or no cores left"),
        ([{"memory": 1}] * 3, {"number": 2, "memory": 1}, "no slot or no cores left"),
        ([], {"memory": 17000}, "1 whose cards are too few or too small"),
        ([], {"number": 3, "memory": 1}, "1 whose cards are too few or too small"),
        ([], {"cores": 101}, f"{CORES} is a percentage of each card, so 101 is too much"),
    ],
)
def test_a_pod_that_fits_the_node_but_no_card_says_what_the_cards_lack(residents, asked, reason):
    sim = sim_with(card("a", slots=3), card("b", slots=3))
    for number, each in enumerate(residents):
        assert isinstance(add(sim, f"r{number}", **each), list)
    assert reason in add(sim, "p", **asked)


@pytest.mark.parametrize(
    ("annotations", "uuid"),
    [
        ({"nvidia.com/use-gputype": "h100, a100"}, "b"),
        ({"nvidia.com/nouse-gputype": "T4"}, "b"),
        ({"volcano.sh/vgpu-use-gpuuuid": "x,b"}, "b"),
        ({"volcano.sh/vgpu-nouse-gpuuuid": "a"}, "b"),
        ({"volcano.sh/vgpu-mode": "hami-core"}, "a"),
        ({"volcano.sh/vgpu-mode": "mig"}, None),
        ({"nvidia.com/use-gputype": "V100"}, None),
    ],
)
def test_annotations_choose_the_cards_and_a_snapshot_keeps_them(annotations, uuid):
    sim = sim_with(card("a"), card("b", model="NVIDIA-A100"))
    outcome = add(sim, "p", annotations, memory=1)
    assert outcome == [(uuid, 1, 0)] if uuid else "of the type, UUID or mode" in outcome
    kept = redacted(PodObject.model_validate(sim.get(POD, "p")))["metadata"]["annotations"]
    assert kept.items() >= annotations.items()


def test_a_pod_waits_until_a_node_registers_a_card_that_it_can_use():
    sim = sim_with(card("a", healthy=False))
    add_node(sim, "mig", card("b", mode="mig"))
    add_node(sim, "garbled", card("c"))
    sim.patch(NODE, "garbled", metadata={"annotations": {REGISTER: "c,ten,:,:"}})
    reason = add(sim, "p", memory=1)
    assert "1 whose devices have HAMi's dynamic MIG" in reason
    assert f"2 without healthy cards in {REGISTER}" in reason
    sim.patch(NODE, "n", metadata={"annotations": registration([card("a")])[0]})
    assert sim.run() == {"p": "n"}


def test_shares_that_volcano_gave_count_but_those_that_a_waiting_pod_claims_to_have_do_not():
    sim = sim_with(card("a"), card("b"))
    written = {ASSIGNED: "a,NVIDIA,10000,0:"}
    sim.add_pod("old", node="n", spec=asking(limits(memory=10000)), annotations=written)
    assert add(sim, "copy", written, memory=10000) == [("b", 10000, 0)]
    assert "too little" in add(sim, "late", memory=10000) + add(sim, "less", memory=7000)
    sim.finish("old")
    sim.run()
    assert cards_of(sim)["late"] == ["a"]


@pytest.mark.parametrize("main", [{}, limits(memory=1000)])
def test_a_pod_whose_init_container_wants_a_card_waits_and_says_so(main):
    sim = sim_with(card("a"))
    init = [{"name": "warm-up", "resources": {"limits": limits(memory=1000)}}]
    sim.add_pod("p", spec=asking(main) | {"initContainers": init})
    assert not sim.run()
    assert f"an init container cannot have {NUMBER}" in str(sim.refusal("p"))


def test_such_a_pod_that_is_bound_already_takes_no_card():
    sim = sim_with(card("a"))
    init = [{"name": "warm-up", "resources": {"limits": limits()}}]
    sim.add_pod("p", spec=asking({}) | {"initContainers": init, "nodeName": "n"})
    assert add(sim, "next", memory=16000) == [("a", 16000, 0)]


def test_a_gang_gets_all_its_shares_or_none():
    sim = sim_with(card("a"), card("b"))
    sim.add_gang("large", 3, spec=asking(limits(memory=9000)))
    sim.add_gang("small", 4, spec=asking(limits(memory=8000)))
    assert sim.run().keys() == {f"small-{n}" for n in range(4)}


def test_a_failed_bind_gives_its_share_back():
    sim = sim_with(card("a"))
    sim.failing_binds = {"first"}
    assert "denied" in add(sim, "first")
    sim.remove_pod("first")
    assert add(sim, "second") == [("a", 16000, 0)]


@pytest.mark.parametrize(("policy", "second"), [("binpack", "a"), ("spread", "b")])
def test_the_policy_chooses_among_cards_and_with_a_weight_among_nodes(policy, second):
    one = sim_with(card("a"), card("b"), conf=deviceshare(SchedulePolicy=policy))
    two = sim_with(card("a"), conf=deviceshare(SchedulePolicy=policy, ScheduleWeight=10))
    add_node(two, "other", card("b"))
    for sim in (one, two):
        assert [add(sim, name, memory=4000)[0][0] for name in "pq"] == ["a", second]


def test_a_group_that_asks_to_be_spread_shares_cards_only_with_others():
    sim = sim_with(card("a"), card("b"))
    apart = {"volcano.sh/vgpu-podgroup-policy": "spread"}
    for name in "xy":
        sim.add_gang(name, 3, minimum=2, spec=asking(limits(memory=1)), annotations=apart)
    sim.run()
    expected = {"0": ["a"], "1": ["b"], "2": []}
    assert cards_of(sim) == {f"{g}-{n}": cards for g in "xy" for n, cards in expected.items()}
    assert "must keep apart from" in str(sim.refusal("x-2"))


def test_an_exclusive_rule_counts_the_pods_that_ran_before_it_and_ends_with_a_reload():
    sim, each = sim_with(card("a")), {"spec": asking(limits(memory=1)), "labels": {"app": "x"}}
    sim.add_pod("first", **each)
    sim.run()
    sim.configure(deviceshare(GPUExclusiveRules=[{"app": "x"}]))
    sim.add_pod("second", **each)
    sim.add_pod("other", spec=each["spec"])
    assert sim.run().keys() == {"first", "other"}
    sim.configure(config())
    assert "second" in sim.run()


def test_the_old_ways_of_sharing_are_refused_with_a_remedy():
    Sim(deviceshare(VGPUEnable=True, GPUSharingEnable=False, NodeLockEnable=True))
    with pytest.raises(UserError, match="HAMi's device plugin"):
        Sim(deviceshare(GPUSharingEnable=True))


def test_a_whole_card_counts_against_the_queues_memory_though_the_pod_names_none():
    sim = sim_with(card("a"), card("b"))
    sim.add_queue("default", capability={MEMORY: "20000"})
    assert add(sim, "first") == [("a", 16000, 0)]
    assert f"needs 16000 {MEMORY}, queue/default has 4000 left" in add(sim, "second")
    assert f"needs 6000 {MEMORY}" in add(sim, "pair", number=2, memory=3000)
    sim.finish("first")
    assert "second" in sim.run()


def test_preemption_clears_one_card_and_holds_it():
    sim = sim_with(card("a"), card("b"))
    for name, memory in {"a1": 6000, "a2": 6000, "b1": 7000}.items():
        sim.submit(name, spec=asking(limits(memory=memory)))
        sim.run()
    sim.submit("urgent", priority=9, spec=asking(limits(memory=12000)))
    sim.run(1)
    assert sim.evicted == ["b1-0"]
    sim.submit("late", spec=asking(limits(memory=5000)))
    assert "late-0" not in sim.run(1)
    sim.let_victims_go()
    assert cards_of(sim)["urgent-0"] == ["b"]


def test_a_queue_reclaims_the_memory_that_it_deserves():
    sim = sim_with(card("a"), card("b"), conf=CAPACITY)
    for name in ("lender", "borrower"):
        sim.add_queue(name, deserved={MEMORY: "16000", NUMBER: "10"})
    sim.submit("wide", 2, minimum=1, queue="borrower", spec=asking(limits()))
    assert len(sim.run()) == 2
    sim.submit("own", queue="lender", spec=asking(limits(memory=10000)))
    sim.run(1)
    assert len(sim.evicted) == 1
    assert "own-0" in sim.let_victims_go()


def test_a_device_class_without_selectors_gets_no_card_and_a_pod_may_have_both_kinds():
    sim = sim_with(card("a"))
    sim.add(devices.device_class() | {"spec": {}})
    sim.add_claiming_pod("p", spec=asking(limits(memory=1)))
    assert not sim.run()
    sim.add(devices.gpu_slice("n", 1))
    assert sim.run() == {"p": "n"}
    assert (sim.devices("p"), cards_of(sim)["p"]) == (["n/gpu-0"], ["a"])


def test_usage_and_the_view_of_nodes_go_by_parts_of_cards():
    sim = sim_with(card("a"), card("b"))
    add(sim, "p", memory=4000, cores=10)
    pod = sim.cluster.pods["team/p"]
    (charge,) = charges_of(sim.cluster, sim.cluster.gangs.of(pod).queue, pod)
    assert charge.level[0] == WHOLE / 4
    assert accelerator_shares(sim.cluster)["default"] == 2
    assert Overview(sim.cluster).nodes[0][1:3] == (0.25, 2)


@pytest.mark.parametrize("seed", range(3))
def test_no_card_is_overfull_through_evictions_restarts_and_recounts(seed):
    random, sim = Random(seed), Sim(config("fragmentation", "deviceshare"))
    pick = random.choice
    for node in "mn":
        add_node(sim, node, card(f"{node}0", slots=3), card(f"{node}1", memory=32000))
    for step in range(40):
        size = pick([{"memory": 3000}, {"memory": 9000}, {"percentage": 50}, {}])
        asked = limits(pick([1, 1, 2]), cores=pick([None, 30, 50, 100]), **size)
        sim.submit(f"g{step}", pick([1, 2]), priority=pick([0, 0, 5]), spec=asking(asked))
        bound = sim.run(5)
        if random.random() < 0.4:
            sim.finish(pick(sorted(bound)))
        pick([sim.restart, lambda: recount(sim.cluster), sim.let_victims_go])()
        sim.cluster.settle(sim.now)
        assert not list(drifts(sim.cluster))
    assert sim.evicted


def test_a_cards_gauges_follow_its_pods_and_go_with_its_node():
    sim, gauges = sim_with(card("a")), CardGauges()

    def shown():
        gauges.update(sim.cluster)
        names = "memory_limit", "shared_number", "allocated_memory", "allocated_cores"
        labels = {"devID": "a", "NodeName": "n"}
        return [REGISTRY.get_sample_value(f"volcano_vgpu_device_{n}", labels) for n in names]

    assert shown() == [16000, 0, 0, 0]
    add(sim, "first", memory=3000, cores=25)
    add(sim, "second", percentage=50)
    assert shown() == [16000, 2, 11000, 25]
    sim.finish("first")
    assert shown() == [16000, 1, 8000, 0]
    sim.delete(NODE, "n")
    assert shown() == [None] * 4
