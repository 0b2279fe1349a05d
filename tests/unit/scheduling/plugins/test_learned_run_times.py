"""Estimates that are learned from ended work."""

import math

import pytest

from tests.unit.support.explaining import cli, saved
from tests.unit.support.making_room import config
from tests.unit.support.sim import Sim
from volcano_py.api import keys
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.run_time_history import MAX_KINDS, MAX_SAMPLES
from volcano_py.scheduling.plugins.run_times.history import RunTimes, name_pattern

CONFIG = config("learned-run-times", ("reservation", "{reservation.waitSeconds: 1}"))


@pytest.fixture
def sim():
    sim = Sim(CONFIG)
    sim.add_nodes(2, gpus=8)
    return sim


def teach(sim, name, seconds, **options):
    for number in range(2):
        (pod,) = sim.submit(f"{name}-{number}", **options)
        sim.run()
        sim.now += seconds
        sim.finish(pod)
        sim.run()


def estimate(sim, name, **options):
    sim.submit(name, **options)
    sim.run()
    namespace = options.get("namespace", "team")
    return sim.gang(f"{namespace}/{name}").learned_run_time


def test_only_the_same_owner_name_pattern_and_size_share_an_estimate(sim):
    teach(sim, "bert", 600, gpus=1)
    assert estimate(sim, "bert-x7k2p", gpus=1) == 600
    assert sim.get(POD_GROUP, "bert-x7k2p")["status"]["learnedRunTime"] == "10m"
    assert estimate(sim, "gpt-1", gpus=1) == math.inf
    assert estimate(sim, "bert-3", gpus=2) == math.inf
    assert estimate(sim, "bert-4", gpus=1, namespace="other") == math.inf
    assert estimate(sim, "bert-5", gpus=1, annotations={keys.USER: "ann"}) == math.inf


def test_work_that_still_runs_or_was_cut_short_teaches_nothing(sim):
    for name in ("bert-1", "bert-2", "bert-3", "bert-4"):
        sim.submit(name, gpus=1)
    sim.run()
    sim.run(600)
    sim.terminate("bert-1-0", "bert-2-0")
    sim.run()
    sim.remove_pod("bert-1-0", "bert-2-0")
    assert estimate(sim, "bert-5", gpus=1) == math.inf


def test_waiting_work_gains_from_what_ends_meanwhile_also_across_a_reload(sim):
    for number in range(5):
        sim.submit(f"bert-{number}", gpus=8)
    running = sim.run()
    sim.configure(CONFIG)
    sim.now += 300
    sim.finish(*running)
    sim.run()
    assert sim.gang("bert-4").learned_run_time == 300


def test_it_guides_backfill_and_the_expected_start_but_is_no_reason_to_evict(sim, tmp_path):
    teach(sim, "long", 3600, gpus=8)
    teach(sim, "short", 600, gpus=8)
    sim.submit("long-9", gpus=8)
    sim.run()
    ends = sim.now + 3600
    sim.submit("large", 2, gpus=8)
    sim.run(), sim.run(2)
    assert sim.cluster.holds.by_gang[sim.gang("large")].expected_start == ends
    assert sim.get(POD_GROUP, "large")["status"]["expectedStartLearned"]
    said = cli("explain", "large", "-n", "team", "--snapshot", saved(sim, tmp_path, CONFIG)).output
    assert "room is reserved; by learned run times" in said
    sim.submit("unknown", gpus=8)
    sim.submit("short-9", gpus=8)
    assert {"unknown-0", "short-9-0"} & sim.run().keys() == {"short-9-0"}
    sim.run(3598)
    sim.finish("long-9-0")
    for _ in range(4):
        sim.run(3600)
    assert sim.evicted == []


def test_a_stated_estimate_comes_first(sim):
    teach(sim, "long", 60, gpus=8)
    sim.submit("long-9", gpus=8, annotations={keys.RUNNING_ESTIMATE: "2h"})
    sim.run()
    sim.submit("large", 2, gpus=8)
    sim.run(), sim.run(2)
    assert sim.cluster.holds.by_gang[sim.gang("large")].expected_start == sim.now - 2 + 7200
    assert "expectedStartLearned" not in sim.get(POD_GROUP, "large")["status"]


def test_a_new_leader_takes_in_what_was_stored(sim):
    teach(sim, "bert", 600, gpus=1)
    stored = sim.plugin("learned-run-times").history.by_kind
    sim.restart()
    assert estimate(sim, "bert-7", gpus=1) == math.inf
    sim.plugin("learned-run-times").restore(stored)
    assert sim.gang("bert-7").learned_run_time == 600


def test_the_history_is_bounded():
    history = RunTimes()
    for number in range(MAX_KINDS + 50):
        history.add(str(number), 1)
        history.add("busy", number)
    assert (len(history.by_kind), len(history.by_kind["busy"])) == (MAX_KINDS, MAX_SAMPLES)
    assert "0" not in history.by_kind


@pytest.mark.parametrize("name", ["bert-17", "bert-3f9a2c1", "bert-x7k2p", "bert-20260301"])
def test_numbers_hashes_and_generated_suffixes_are_no_part_of_a_pattern(name):
    assert name_pattern(name) == "bert-#"
