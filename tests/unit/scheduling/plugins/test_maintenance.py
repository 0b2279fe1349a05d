"""A node stays busy until its maintenance window, with work that will be gone by then."""

import pytest

from tests.unit.support.fleet import CHECKPOINTS, lasting
from tests.unit.support.making_room import config
from tests.unit.support.sim import OWNER, Sim
from volcano_py.api import keys
from volcano_py.api.maintenance import Window, format_windows, parse_windows

HOUR = 3600


def cluster(nodes=1, after=2 * HOUR, arguments="{}"):
    sim = Sim(config(("maintenance", arguments)))
    sim.add_nodes(nodes, gpus=8)
    sim.run()
    sim.plan_maintenance("n0", after=after)
    return sim


@pytest.mark.parametrize(
    ("annotations", "reason"),
    [
        (lasting("2h"), None),
        (CHECKPOINTS, None),
        (CHECKPOINTS | lasting("9h"), None),
        (lasting("121m"), "before this work would end"),
        ({}, "this work has no volcano.sh/running-estimate"),
        (CHECKPOINTS | {keys.PREEMPTABLE: "false"}, "has no volcano.sh/running-estimate"),
    ],
)
def test_which_work_may_use_a_node_before_its_window(annotations, reason):
    sim = cluster()
    sim.submit("job", gpus=8, annotations=annotations)
    assert bool(sim.run()) == (reason is None)
    if reason:
        assert "1 due for maintenance from 1970-01-12T15:46:40Z" in str(sim.refusal("job-0"))
        assert reason in str(sim.refusal("job-0"))


def test_work_that_fitted_when_it_came_does_not_start_once_it_is_too_late():
    sim = cluster()
    sim.add_pod("resident", node="n0", gpus=8)
    sim.submit("long", gpus=8, annotations=lasting("110m"))
    sim.run()
    sim.submit("short", gpus=8, annotations=lasting("30m"))
    sim.run(60)
    sim.remove_pod("resident")
    assert sim.run(600) == {"short-0": "n0"}


def test_the_node_is_closed_for_the_window_and_opens_by_itself():
    sim = cluster(after=-60)
    sim.submit("job", gpus=8, annotations=lasting("1m"))
    vendor = {"tolerations": [{"key": keys.MAINTENANCE, "operator": "Exists"}]}
    sim.add_pod("firmware", spec=vendor, cpu=1)
    assert sim.run().keys() == {"firmware"}
    assert "1 in maintenance" in str(sim.refusal("job-0"))
    assert sim.scheduler.next_wakeup <= sim.now + HOUR - 60
    assert "job-0" in sim.run(HOUR - 60)


def test_a_window_beyond_the_horizon_bars_only_work_that_is_known_to_reach_it():
    sim = cluster(after=100 * HOUR)
    sim.submit("known", gpus=4, annotations=lasting("101h"))
    sim.submit("unknown", gpus=4)
    assert sim.run().keys() == {"unknown-0"}
    sim.submit("later", gpus=4)
    assert "later-0" not in sim.run(29 * HOUR)


def test_work_that_ends_in_time_leaves_the_other_nodes_to_the_rest():
    sim = cluster(nodes=2)
    sim.start("resident", ["n1"], gpus=1)
    sim.submit("short", gpus=1, annotations=lasting("1h"))
    assert sim.run()["short-0"] == "n0"


@pytest.mark.parametrize(("grace", "notice"), [(30, 300), (1200, 1200)])
def test_a_gang_that_checkpoints_is_evicted_whole_and_in_time_to_save(grace, notice):
    sim = cluster(nodes=2)
    sim.run(HOUR + 1)
    spec = {"terminationGracePeriodSeconds": grace}
    sim.submit("train", 2, gpus=8, annotations=CHECKPOINTS, spec=spec)
    sim.run()
    sim.run(HOUR - notice - 2)
    assert not sim.evicted
    assert sim.scheduler.next_wakeup == sim.now + 1
    sim.run(1)
    assert sim.evicted == ["train-0", "train-1"]
    assert not sim.let_victims_go(recreate=True)


@pytest.mark.parametrize("mate", [{}, CHECKPOINTS | {keys.PREEMPTABLE: "false"}])
@pytest.mark.parametrize("running", [True, False])
def test_a_gang_is_not_cheap_if_one_member_would_lose_work(mate, running):
    sim = cluster(nodes=2)
    sim.add_group("train", 2)
    for name, node, annotations in (("saves", "n0", CHECKPOINTS), ("mate", "n1", mate)):
        where = {"node": node} if running else {}
        sim.add_pod(name, group="train", owner=True, gpus=8, annotations=annotations, **where)
    sim.run()
    assert len(sim.run(5)) == (2 if running else 0)
    sim.run(2 * HOUR)
    assert not sim.evicted


def test_overlapping_windows_keep_the_node_closed_until_the_last_ends():
    sim = cluster()
    spans = [(-60, HOUR), (60, 120), (HOUR - 60, 2 * HOUR)]
    windows = (Window(sim.now + start, sim.now + end) for start, end in spans)
    sim.annotate_node("n0", keys.MAINTENANCE, format_windows(windows))
    sim.submit("job", gpus=8, annotations=lasting("1s"))
    assert not any(sim.run(seconds) for seconds in (0, 120, HOUR - 120, HOUR - 1))
    assert sim.run(1)


@pytest.mark.parametrize(("evict_all", "evicted"), [("false", ["web"]), ("true", ["web", "old-0"])])
def test_work_that_would_be_lost_is_evicted_only_if_the_config_says_so(evict_all, evicted):
    sim = cluster(arguments=f"{{maintenance.evictAll: {evict_all}}}")
    sim.start("old", ["n0"], gpus=4)
    sim.add_pod("web", node="n0", gpus=1, owner=OWNER | {"kind": "ReplicaSet", "uid": "r"})
    sim.add_pod("agent", node="n0", cpu=1, owner=OWNER | {"kind": "DaemonSet", "uid": "d"})
    sim.run(2 * HOUR - 1)
    assert sim.evicted == ["web"]
    sim.run(1)
    assert sim.evicted == evicted


def test_an_unreadable_window_is_noted_and_closes_nothing():
    sim = cluster()
    sim.annotate_node("n0", keys.MAINTENANCE, "tomorrow")
    sim.submit("job", gpus=8)
    assert sim.run()
    assert "'tomorrow' is not START/END" in sim.plugin("maintenance").unreadable["n0"]


def test_windows_are_read_in_any_zone_and_order():
    windows = parse_windows(
        "1970-01-02t00:00:00z/1970-01-03T00:00:00.5Z ,\n"
        "1970-01-01T03:00:00+02:00/1970-01-01 02:00Z,"
    )
    assert windows == [Window(3600, 7200), Window(86400, 172800)]
    assert parse_windows(format_windows(windows)) == windows


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("2030-01-01T00:00:00/2030-01-02T00:00:00", "has no time zone"),
        ("2030-01-02T00:00:00Z/2030-01-01T00:00:00Z", "is not after its start"),
        ("2030-01-01T00:00:00Z/4h", "'4h' is not a time"),
        ("0001-01-01T00:00:00+02:00/2030-01-01T00:00:00Z", "between 1970 and 2999"),
        (",".join(["2030-01-01T00:00:00Z/2030-01-02T00:00:00Z"] * 65), "more than 64"),
    ],
)
def test_a_bad_window_is_refused_with_its_cause(text, problem):
    with pytest.raises(ValueError, match=problem):
        parse_windows(text)
