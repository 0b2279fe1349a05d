"""The small examples that open the manual's concept pages happen as they are drawn."""

from collections import Counter

import pytest

from tests.unit.support.sim import GPU, Sim
from volcano_py.api import keys
from volcano_py.simulation.presets import config_text


def submit(sim, queue, pods):
    for _ in range(pods):
        sim.add_pod(f"{queue}-{len(sim.pods()) + len(sim.evicted)}", queue=queue, gpus=1)


def gpus_by_queue(sim):
    sim.run()
    sim.remove_pod(*(name for name in sim.evicted if name in sim.pods()))
    return Counter(name.partition("-")[0] for name in sim.run())


def test_a_queue_borrows_and_gives_back():
    sim = Sim(config_text("gpu-cluster"))
    sim.add_nodes(2, gpus=8)
    for name in ("vision", "speech"):
        sim.add_queue(name, deserved={GPU: 8})
    submit(sim, "vision", 16)
    assert gpus_by_queue(sim) == {"vision": 16}
    submit(sim, "speech", 4)
    assert gpus_by_queue(sim) == {"vision": 12, "speech": 4}
    submit(sim, "speech", 8)
    assert gpus_by_queue(sim) == {"vision": 8, "speech": 8}


@pytest.mark.parametrize(("wanted", "shares"), [(24, (16, 8)), (4, (20, 4))])
def test_a_share_by_weight_moves_with_what_others_want(wanted, shares):
    sim = Sim(config_text("default"))
    sim.add_nodes(3, gpus=8)
    sim.add_queue("first", weight=2)
    sim.add_queue("second", weight=1)
    submit(sim, "first", 24)
    submit(sim, "second", wanted)
    held = gpus_by_queue(sim)
    assert (held["first"], held["second"]) == shares


@pytest.mark.parametrize(("preset", "pods_by_node"), [("default", [2, 2]), ("gpu-cluster", [4])])
def test_the_default_spreads_and_the_preset_packs(preset, pods_by_node):
    sim = Sim(config_text(preset))
    sim.add_nodes(2, gpus=8, cpu=64, memory="512Gi")
    for name in "abcd":
        sim.add_pod(name, gpus=2, cpu=8, memory="16Gi")
    assert list(Counter(sim.run().values()).values()) == pods_by_node


def test_only_a_job_that_ends_in_time_is_backfilled():
    sim = Sim(config_text("gpu-cluster"))
    sim.add_nodes(3, gpus=8)
    for node, run_time in (("n1", "2h"), ("n2", "3h")):
        sim.add_pod(f"on-{node}", gpus=8, annotations={keys.RUNNING_ESTIMATE: run_time})
        sim.start_pod(f"on-{node}", node)
    sim.add_gang("large", 3, gpus=8)
    sim.run()
    sim.run(3601)  # The gang is now overdue, and can start in two hours.

    sim.add_pod("job-long", gpus=8, annotations={keys.RUNNING_ESTIMATE: "3h"})
    sim.run()
    sim.run(61)  # Its admission no longer keeps others out.
    assert sim.bound("job") == {}
    sim.add_pod("job-short", gpus=8, annotations={keys.RUNNING_ESTIMATE: "1h"})
    sim.run()
    assert sim.bound("job") == {"job-short": "n0"}


def test_one_move_frees_a_whole_node():
    sim = Sim(config_text("gpu-cluster"))
    sim.add_nodes(2, gpus=8)
    for name, node, gpus in (("a", "n0", 3), ("b", "n1", 4)):
        sim.add_pod(name, owner=True, gpus=gpus)
        sim.start_pod(name, node)
    sim.add_pod("j", gpus=8)
    sim.run()
    sim.run(61)
    assert sim.evicted == ["a"]
    sim.remove_pod("a")
    assert sim.run()["j"] == "n0"
