"""Estimates that are learned from ended work."""

import math

import pytest

from tests.unit.support.explaining import cli, saved
from tests.unit.support.making_room import config
from tests.unit.support.sim import Sim
from volcano_py.api import keys
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.run_time_history import MAX_KINDS, MAX_SAMPLES
from volcano_py.scheduling.plugins.run_times.history import JobKind, RunTimes, name_pattern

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


def test_only_the_same_owner_and_name_pattern_share_an_estimate(sim):
    teach(sim, "bert", 600, gpus=1)
    assert estimate(sim, "bert-x7k2p", gpus=1) == 600
    assert sim.get(POD_GROUP, "bert-x7k2p")["status"]["learnedRunTime"] == "10m"
    assert estimate(sim, "gpt-1", gpus=1) == math.inf
    assert estimate(sim, "bert-4", gpus=1, namespace="other") == math.inf
    assert estimate(sim, "bert-5", gpus=1, annotations={keys.USER: "ann"}) == math.inf


def test_other_sizes_stand_in_until_a_size_has_runs_of_its_own(sim):
    teach(sim, "bert", 600, gpus=1)
    assert estimate(sim, "bert-3", gpus=2) == 600
    teach(sim, "bert-1", 60, gpus=1), teach(sim, "bert-2", 180, gpus=4)
    assert estimate(sim, "bert-2-7", gpus=4) == 180
    assert estimate(sim, "bert-2-8", gpus=3) == 120


def hold_behind_a_long_run(sim, *options):
    """`large` waits for `long-9`, which was expected to take an hour. Gives when that began."""
    sim.configure(config("learned-run-times", ("reservation", f"{{{', '.join(options)}}}")))
    teach(sim, "long", 3600, gpus=8)
    teach(sim, "short", 600, gpus=8)
    sim.submit("long-9", gpus=8)
    sim.run()
    began = sim.now
    sim.submit("large", 2, gpus=8)
    sim.run(), sim.run(2)
    return began


def test_an_estimate_that_is_outlived_doubles_so_held_room_is_still_lent(sim):
    began = hold_behind_a_long_run(sim, "reservation.waitSeconds: 1")
    sim.run(5 * 3600)
    assert sim.cluster.holds.by_gang[sim.gang("large")].expected_start == began + 8 * 3600
    sim.submit("short-9", gpus=8)
    assert "short-9-0" in sim.run()


def test_a_gang_that_has_waited_too_long_lends_nothing_on_learned_estimates(sim):
    hold_behind_a_long_run(
        sim, "reservation.waitSeconds: 1", "reservation.trustLearnedSeconds: 7200"
    )
    sim.run(5 * 3600)
    sim.submit("short-9", gpus=8)
    assert "short-9-0" not in sim.run()
    sim.finish("long-9-0")
    assert sim.run().keys() >= {"large-0", "large-1"}


def test_it_opens_no_node_that_is_due_for_maintenance(sim):
    sim.configure(config("learned-run-times", "maintenance"))
    teach(sim, "bert", 60, gpus=8)
    for node in ("n0", "n1"):
        sim.plan_maintenance(node, after=3600, lasting=600)
    assert estimate(sim, "bert-3", gpus=8) == 60
    assert sim.gang("bert-3").pending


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
        history.add(JobKind(str(number), "family"), 1)
        history.add(JobKind("busy", "family"), number)
    assert (len(history.by_kind), len(history.by_kind["busy"])) == (MAX_KINDS, MAX_SAMPLES)
    assert "0" not in history.by_kind


@pytest.mark.parametrize("name", ["bert-17", "bert-3f9a2c1", "bert-x7k2p", "bert-20260301"])
def test_numbers_hashes_and_generated_suffixes_are_no_part_of_a_pattern(name):
    assert name_pattern(name) == "bert-#"
