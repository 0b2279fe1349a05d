import pytest

from tests.unit.support.making_room import config
from tests.unit.support.sim import Sim
from volcano_py.api.keys import RESTARTABLE
from volcano_py.errors import UserError
from volcano_py.scheduling.config import parse_config
from volcano_py.scheduling.plugins.node_load.source import LoadAware

METRICS = "metrics: {type: prometheus, address: 'http://127.0.0.1:9090'}\n"
STRATEGY = """{strategies: [{name: lowNodeUtilization, params: {
    thresholds: {cpu: 20, memory: 20}, targetThresholds: {cpu: 60, memory: 60}}}]}"""
USAGE = config("usage", actions="") + METRICS
RESCHEDULING = config(("rescheduling", STRATEGY), actions="shuffle") + METRICS


def measure(sim, **cpu):
    sim.cluster.settle(sim.now)
    for plugin in sim.scheduler.policy.having(LoadAware):
        plugin.take({node: (load, 0.1) for node, load in cpu.items()}, sim.now)


def next_round(sim, **cpu):
    sim.run()
    sim.now += 300
    measure(sim, **cpu)
    sim.run()
    return sim.let_victims_go(recreate=True)


def test_new_samples_change_where_pods_go_and_new_pods_count_at_once():
    sim = Sim(USAGE)
    sim.add_nodes(3, cpu=10)
    measure(sim, n0=0.5, n1=0.1)
    sim.submit("first", cpu=1)
    assert sim.run() == {"first-0": "n1"}
    measure(sim, n0=0.1, n1=0.3)
    sim.submit("burst", 7, cpu=1)
    sim.run()
    assert list(sim.bound("burst").values()) == ["n0", "n0", "n0", "n1", "n0", "n1", "n0"]


@pytest.mark.parametrize("relief", ["cools", "goes stale"])
def test_a_hot_node_takes_no_pod_until_it(relief):
    sim = Sim(USAGE)
    sim.add_nodes(1)
    measure(sim, n0=0.81)
    sim.submit("pod", cpu=1)
    sim.run()
    sim.configure(USAGE)
    assert not sim.run(300)
    assert "1 over the CPU usage threshold" in str(sim.refusal("pod-0"))
    if relief == "cools":
        measure(sim, n0=0.8)
    assert sim.run(0 if relief == "cools" else 1) == {"pod-0": "n0"}


@pytest.mark.parametrize(("interval", "pause"), [("30s", 30), ("5m", 240), ("1h", 240)])
def test_a_hot_node_stays_barred_between_samples_whatever_the_interval(interval, pause):
    sim = Sim(USAGE.replace("type: prometheus", f"interval: {interval}"))
    sim.add_nodes(1)
    measure(sim, n0=0.9)
    sim.submit("pod", cpu=1)
    assert sim.scheduler.config.metrics.pause == pause
    assert not sim.run(pause + 20)  # The next answer may be slow.


def crowded(nodes=2):
    sim = Sim(RESCHEDULING)
    sim.add_nodes(nodes, cpu=10)
    for age, name in enumerate("abcd"):
        sim.start(name, ["n0"], cpu=2, age=age)
    return sim


def test_a_hot_node_sheds_its_cheapest_pods_until_it_is_below_the_target():
    sim = crowded()
    next_round(sim, n0=0.88, n1=0.05)
    assert sim.bound() == {"a-0": "n1", "b-0": "n1", "c-0": "n0", "d-0": "n0"}
    next_round(sim, n0=0.88, n1=0.05)  # The averages lag.
    assert len(sim.evicted) == 2


@pytest.mark.parametrize(
    "cpu", [{}, {"n0": 0.9}, {"n1": 0.0}, {"n0": 0.9, "n1": 0.3}, {"n0": 0.6, "n1": 0.0}], ids=str
)
def test_nothing_moves_without_both_a_hot_and_a_cold_node(cpu):
    sim = crowded()
    next_round(sim, **cpu)
    assert not sim.evicted


def test_stale_samples_evict_nothing():
    sim = crowded()
    measure(sim, n0=0.9, n1=0.0)
    sim.run()
    sim.run(301)
    assert not sim.evicted


def test_a_pod_that_takes_its_load_along_is_moved_only_once():
    sim = crowded(3)
    sim.start("idle", ["n1"], cpu=6, owner=None)
    sim.start("idler", ["n2"], cpu=6, owner=None)
    for _ in range(10):
        next_round(sim, **{"n0": 0.1, "n1": 0.1, "n2": 0.1, sim.bound()["a-0"]: 0.7})
    assert sim.evicted == ["a-0"]


@pytest.mark.parametrize(("restartable", "victims"), [("false", 0), ("true", 2)])
def test_a_gang_moves_for_load_only_whole(restartable, victims):
    sim = Sim(RESCHEDULING)
    sim.add_nodes(3, cpu=10)
    sim.start("pair", ["n0", "n1"], cpu=2, annotations={RESTARTABLE: restartable})
    sim.start("fixed", ["n0"], cpu=6, owner=None)
    next_round(sim, n0=0.8, n1=0.25, n2=0.0)
    assert len(sim.evicted) == list(sim.bound("pair").values()).count("n2") == victims


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ((METRICS, ""), "'rescheduling' needs the address of a Prometheus"),
        ((", shuffle", ""), "does nothing without the action 'shuffle'"),
        (("type: prometheus", "type: elasticsearch"), "not supported; use 'prometheus'"),
        (("type: prometheus", "tls: {insecureSkip: true}"), "did you mean 'insecureSkipVerify'"),
        (("type: prometheus", "interval: 0s"), "metrics.interval: should be between 1s and"),
        (("http://", ""), "metrics.address: should be an http or https address"),
        (("memory: 20", "memry: 20"), "did you mean 'memory'"),
        (("cpu: 60", "cpu: 600"), "less than or equal to 100"),
        (("lowNodeUtilization", "offlineOnly"), "should be 'lowNodeUtilization'"),
    ],
)
def test_a_wrong_setting_is_named(edit, message):
    with pytest.raises(UserError, match=message):
        parse_config(RESCHEDULING.replace(*edit))
