"""What a third party's plugin can rely on."""

import math

import numpy as np
import pytest

from tests.data.frozen_plugin import HOOKS, Frozen
from tests.unit.support.making_room import config
from tests.unit.support.sim import Sim
from volcano_py.api.node import NODE
from volcano_py.errors import UserError
from volcano_py.plugin import Cause, Plugin, Refusal
from volcano_py.scheduling.config import DEFAULT_CONFIG, parse_config
from volcano_py.scheduling.session import Session
from volcano_py.testing import Harness

URGENCY = "example.com/urgency"


def plugin(**hooks):
    return type("Theirs", (Plugin,), {"name": "theirs", "__module__": __name__, **hooks})


def sim_with(**hooks):
    return Sim(config("theirs"), plugins=[plugin(**hooks)])


def by_node(self, test):
    return np.array([test(node) for node in self.cluster.nodes.described], bool)


@pytest.fixture
def frozen():
    return Sim(config("frozen"), plugins=[Frozen])


@pytest.fixture
def refusals(monkeypatch):
    refused, refuse = [], Session.refuse
    monkeypatch.setattr(
        Session,
        "refuse",
        lambda *given, **named: refused.append(given[1]) or refuse(*given, **named),
    )
    return refused


def test_the_frozen_plugin_filters_scores_orders_and_admits_with_no_gpus_about(frozen):
    assert all(isinstance(frozen.plugin("frozen"), hook) for hook in HOOKS)
    frozen.add_node("a", {"quarantine": "yes"}, cpu=200)
    frozen.add_node("b", cpu=64)
    frozen.add_node("c", cpu=65)
    frozen.add_gang("large", 5, cpu=1)
    frozen.add_gang("pair", 1, cpu=60)
    frozen.add_pod("pair-lead", group="pair", labels={"lead": "yes"}, cpu=60)
    assert frozen.run() == {"pair-lead": "c", "pair-0": "b"}
    assert "team/large is too large for default" in str(frozen.refusal("large-0"))


def test_a_backlog_is_served_in_the_order_of_a_plugin_that_declares_nothing(frozen, refusals):
    frozen.add_nodes(1, gpus=1)
    frozen.add_pod("resident", node="n0", gpus=1)
    for number in range(50):
        frozen.add_group(f"g{number}", 1, annotations={URGENCY: str(number % 37)})
        frozen.add_pod(f"p{number}", group=f"g{number}", gpus=1)
    frozen.run()
    refusals.clear()
    frozen.remove_pod("resident")
    assert list(frozen.run()) == ["p36"]
    assert len(refusals) == 1


def test_a_protection_ends_when_the_plugin_says_so(frozen):
    frozen.add_nodes(1, gpus=8)
    frozen.start("guarded", ["n0"], gpus=8)
    frozen.submit("urgent", priority=9, gpus=8)
    frozen.run()
    frozen.run(590)
    assert not frozen.evicted
    frozen.run(20)
    assert frozen.evicted == ["guarded-0"]


def test_a_protection_that_begins_later_holds():
    guarded = set()
    sim = sim_with(protects=lambda self, pod: pod.name in guarded)
    sim.add_nodes(2, gpus=8)
    for number in range(2):
        sim.start(f"low{number}", [f"n{number}"], gpus=8)
    sim.submit("first", priority=9, gpus=8)
    sim.run()
    sim.let_victims_go()
    guarded.update(["low0-0", "low1-0"])
    sim.submit("second", priority=9, gpus=8)
    sim.run(5)
    assert len(sim.evicted) == 1


def test_pods_that_a_plugin_tells_apart_share_no_filter_and_no_refusal(refusals):
    def filter_nodes(self, shape):
        yield (
            "of another site",
            by_node(self, lambda n: n.annotations["site"] == self.traits_of(shape)),
        )

    sim = sim_with(
        pod_traits=lambda self, gang, pod: pod.annotations["site"], filter_nodes=filter_nodes
    )
    sim.configure(config("theirs").replace("enqueue, ", ""))
    sim.seconds_per_pod = 1
    sim.add_node("a", annotations={"site": "east"}, gpus=1)
    sim.add_pod("resident", node="a", gpus=1, annotations={"site": "east"})
    for number in range(100):
        sim.add_pod(
            f"p{number:02}", gpus=1, annotations={"site": "east" if number > 97 else "west"}
        )
    sim.run()
    refusals.clear()
    sim.remove_pod("resident")
    assert sim.run() == {"p98": "a"}
    assert len(refusals) == 1
    sim.remove_pod("p98")
    sim.patch(NODE, "a", metadata={"annotations": {"site": "west"}})
    assert sim.run() == {"p00": "a"}


def test_cached_answers_expire_when_a_plugin_says():
    def open_session(self, now):
        self.open = now >= opens

    sim = sim_with(
        open_session=open_session,
        expires_at=lambda self, now: opens if now < opens else math.inf,
        filter_nodes=lambda self, shape: [("closed", by_node(self, lambda node: self.open))],
    )
    opens = sim.now + 100
    sim.add_nodes(1)
    sim.add_pod("night", cpu=1)
    assert not sim.run(99)
    sim.run()
    assert sim.scheduler.next_wakeup == opens
    assert sim.run(1) == {"night": "n0"}


def test_a_plugin_can_have_a_gang_woken_by_a_condition():
    licences = []

    def admits(self, gang):
        self.wake_when(gang, "licence", lambda: bool(licences))
        return bool(licences) or Refusal(Cause.QUOTA, "no licence is free")

    sim = sim_with(admits=admits)
    sim.add_nodes(1)
    sim.add_pod("licensed", cpu=1)
    assert not sim.run()
    licences.append(1)
    assert sim.run() == {"licensed": "n0"}


def test_a_filter_for_one_pod_sees_placements_in_trials_and_after_a_reload():
    class OneToANode(Plugin):
        name, __module__ = "theirs", __name__

        def __init__(self, *given):
            super().__init__(*given)
            self.taken = {}

        def on_place(self, gang, pod):
            self.taken[pod] = pod.node

        def on_unplace(self, gang, pod):
            del self.taken[pod]

        def filter_pod(self, pod):
            yield "taken", by_node(self, lambda node: node.name not in self.taken.values())

        def score_pod(self, pod, scores):
            return 1000.0 * by_node(self, lambda node: node.name == pod.labels.get("likes"))

    cluster = Harness(config("theirs"), plugins=[OneToANode])
    cluster.add_nodes(3)
    cluster.add_gang("four", 4, cpu=1)
    cluster.add_gang("two", 2, cpu=1, labels={"likes": "n2"})
    assert cluster.run() == {"two-0": "n2", "two-1": "n0"}
    cluster.configure(config("theirs"))
    cluster.add_gang("next", 2, cpu=1)
    assert not cluster.run().keys() & {"next-0", "next-1"}
    cluster.add_gang("urgent", 2, priority=9, cpu=1)
    cluster.run(1)
    assert sorted(cluster.evicted) == ["two-0", "two-1"]


@pytest.mark.parametrize(
    ("wrong", "right"),
    [("filter_node", "filter_nodes"), ("protect", "protects"), ("gangRank", "gang_rank")],
)
def test_a_misspelt_hook_is_refused(wrong, right):
    with pytest.raises(UserError, match=f"Theirs.{wrong} is no hook.*did you mean '{right}'"):
        sim_with(**{wrong: lambda self, thing: None})


def test_a_helper_that_is_named_like_a_hook_is_no_mistake():
    helped = plugin(protect=lambda self: False, gang_rank=lambda self, gang: self.protect())
    assert not parse_config(config("theirs"), plugins=[helped]).notes


def test_a_package_keeps_a_name_that_a_built_in_plugin_took_later():
    theirs = plugin(name="nodegroup", gang_rank=lambda self, gang: 0)
    assert parse_config(config("nodegroup"), plugins=[theirs]).tiers[0][0].plugin is theirs


def test_every_setting_that_has_no_effect_is_noted_with_its_place():
    text = """\
actions: allocate, preempt
configurations: [{name: preempt, arguments: {topologyAwarePreemptWorkerNum: 4}}]
metrics: {address: "http://prometheus.invalid"}
tiers:
- plugins:
  - {name: gang, enablePreemptable: false, enableJobOrder: false, enableNodeOrder: false}
  - {name: usage, arguments: {estimator: {risk_factor: 2, request_ratio: 0.5}}}
  - {name: theirs}
"""
    notes = parse_config(text, "c", plugins=[plugin()]).notes
    places = [note.split(": ")[1].rpartition(".")[2] for note in notes]
    assert places == [
        *("topologyAwarePreemptWorkerNum", "enablePreemptable", "enableNodeOrder"),
        *("risk_factor", "name"),
    ]
    assert notes[1].startswith("c:6:")
    assert not parse_config(DEFAULT_CONFIG).notes
