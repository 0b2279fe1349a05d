"""Partitionable devices: a GPU of four slices, offered whole, in halves and in quarters."""

from tests.unit.support.devices import attribute
from tests.unit.support.making_room import config
from tests.unit.support.sim import WITHOUT_ENQUEUE, device_sim
from volcano_py.api.devices import RESOURCE_SLICE, ResourceSlice
from volcano_py.cluster.supplies.devices.gpus import idle_on
from volcano_py.sandbox.devices import partitioned_slice, request


def cut(slices, count=1):
    return request(count, f"{attribute('slices')} == {slices}")


def sim_with(gpus):
    sim = device_sim(config())
    sim.add(partitioned_slice(sim.add_node("n"), gpus))
    return sim


def test_a_partition_rules_out_those_that_overlap_it_until_it_is_freed():
    sim = sim_with(1)
    for name, slices in {"quarter": 1, "half": 2, "second-half": 2, "whole": 4}.items():
        sim.add_claiming_pod(name, cut(slices))
    assert sim.run().keys() == {"quarter", "half"}
    assert sim.devices("quarter") + sim.devices("half") == ["n/gpu-0-1-at-0", "n/gpu-0-2-at-2"]
    assert "without free devices" in str(sim.refusal("whole"))
    sim.restart()
    sim.remove("quarter")
    assert sim.run().keys() == {"half", "second-half"}


def test_the_partitions_of_one_claim_do_not_overlap():
    sim = sim_with(1)
    sim.add_claiming_pod("too-many", request(5))
    sim.add_claiming_pod("mixed", cut(1, count=2), cut(2))
    assert sim.run().keys() == {"mixed"}
    assert sim.devices("mixed") == ["n/gpu-0-1-at-2", "n/gpu-0-1-at-3", "n/gpu-0-2-at-0"]
    assert "without the devices" in str(sim.refusal("too-many"))


def test_small_partitions_fill_one_gpu_and_leave_the_other_whole():
    sim = sim_with(2)
    sim.add_claiming_pod(
        "first", request(1, f"{attribute('index')} == 1", f"{attribute('slices')} == 1")
    )
    sim.add_claiming_pod("second", cut(1))
    sim.add_claiming_pod("whole", cut(4))
    assert len(sim.run()) == 3
    assert sorted(idle_on(sim.cluster.devices.reach, "n")) == [0, 0.5]
    assert ResourceSlice.model_validate(sim.get(RESOURCE_SLICE, "n")).accelerators == 2


def test_a_whole_gpu_is_won_by_evicting_its_partitions_and_then_held():
    sim = sim_with(1)
    for name in "ab":
        sim.add_claiming_pod(name, cut(1), owner=True)
    sim.run()
    sim.submit("unused", 0, priority=9)
    sim.add_claiming_gang("urgent", 1, cut(4), group={"priorityClassName": "p9"})
    sim.run(1)
    assert sorted(sim.evicted) == ["a", "b"]
    sim.add_claiming_pod("late", cut(1))
    assert "late" not in sim.run(1)
    sim.remove("a", "b")
    assert sim.run(1) == {"urgent-0": "n"}


def test_counters_may_lie_in_another_slice_and_span_nodes():
    sim = device_sim(WITHOUT_ENQUEUE)
    counters = partitioned_slice("pool", 1)
    spec = counters["spec"] | {"pool": {"name": "pool", "resourceSliceCount": 3}}
    whole, half = (next(d for d in spec["devices"] if f"-{n}-at" in d["name"]) for n in (4, 2))
    sim.add(counters | {"spec": spec | {"devices": []}})
    for node, device in {"a": whole, "b": half}.items():
        own = spec | {"nodeName": sim.add_node(node), "devices": [device], "sharedCounters": []}
        sim.add(counters | {"metadata": {"name": node}, "spec": own})
    sim.add_claiming_gang("pair", 2, request())
    sim.add_claiming_pod("one")
    sim.add_claiming_pod("two")
    assert sim.run().keys() == {"one"}


def test_a_snapshot_of_the_first_release_has_no_counters_and_still_opens():
    sim = sim_with(1)
    hollow = {"consumesCounters": [{"counterSet": None, "counters": None}]}
    devices = [each | hollow for each in sim.get(RESOURCE_SLICE, "n")["spec"]["devices"]]
    sim.patch(RESOURCE_SLICE, "n", spec={"devices": devices, "sharedCounters": None})
    sim.add_claiming_pod("p")
    assert not sim.run()
    assert "shared counters that their pool does not define" in str(sim.refusal("p"))
