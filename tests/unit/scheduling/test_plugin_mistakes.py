"""What a plugin's author is likely to get wrong. No mistake binds a pod where it must not go."""

import math

import numpy as np
import pytest

from tests.unit.support.making_room import config
from tests.unit.support.sim import Sim
from volcano_py.plugin import Plugin


def sim_with(**hooks):
    plugin = type("Theirs", (Plugin,), {"name": "theirs", "__module__": __name__, **hooks})
    return Sim(config("theirs"), plugins=[plugin])


def is_odd(subject):
    """A gang, a pod or a shape."""
    return "odd" in subject.key if hasattr(subject, "key") else subject.request["cpu"] == 3000


@pytest.mark.parametrize(
    ("hook", "right", "wrong", "said"),
    [
        ("gang_rank", 1, None, "None, but should give a number"),
        ("gang_rank", 1, (1, math.nan), "(1, nan), but should give a number"),
        ("pod_rank", 1, None, "None, but should give a number"),
        ("pod_traits", None, {"a": 1}, "{'a': 1}, but should give something hashable"),
        ("over_quota", None, True, "True, but should give a Refusal or None"),
        ("filter_nodes", (), np.ones(2, bool), "should give pairs of a reason and a mask"),
        ("filter_nodes", (), [("why", np.array([0, 1]))], "an array of 2 int64, but should"),
        ("filter_pod", (), [("why", [True])], "[True], but should give a bool for each of the 2"),
        ("filter_pod", (), [("why", map(bool, "ab"))], "should give a bool for each of the 2"),
        ("score_nodes", None, np.ones(3), "should give a number for each of the 2 nodes"),
        ("score_load", None, "high", "'high', but should give a number"),
    ],
)
def test_a_wrong_answer_sets_one_gang_aside_and_names_the_hook(hook, right, wrong, said):
    sim = sim_with(**{hook: lambda self, subject, *_, **__: wrong if is_odd(subject) else right})
    sim.expects_faults = True
    sim.add_nodes(2)
    sim.submit("odd", 2, cpu=3)
    sim.submit("plain", cpu=1)
    assert list(sim.run()) == ["plain-0"]
    assert f"{hook} of the plugin theirs gave " in str(sim.refusal("odd-0"))
    assert said in str(sim.refusal("odd-0"))


def test_a_queue_with_no_rank_goes_last():
    sim = sim_with(queue_rank=lambda self, queue: {"b": 5}.get(queue.name))
    sim.expects_faults = True
    sim.add_nodes(1, gpus=1)
    for queue in "ab":
        sim.add_queue(queue)
        sim.submit(queue, queue=queue, gpus=1)
    assert list(sim.run()) == ["b-0"]


def test_a_rank_that_is_an_annotations_text_sorts_after_numbers():
    sim = sim_with(gang_rank=lambda self, gang: "1" if is_odd(gang) else 5)
    sim.add_nodes(1, gpus=1)
    sim.submit("odd", gpus=1)
    sim.submit("plain", gpus=1)
    assert list(sim.run()) == ["plain-0"]


@pytest.mark.parametrize("score", [math.nan, math.inf])
@pytest.mark.parametrize("hook", ["score_nodes", "score_load", "score_pod"])
def test_no_score_brings_back_a_node_that_is_ruled_out(hook, score):
    sim = sim_with(**{hook: lambda self, *_: score})
    sim.add_node("cordoned", spec={"unschedulable": True})
    sim.add_node("little", cpu=1)
    sim.add_node("roomy")
    sim.add_pod("pod", cpu=8)
    assert sim.run() == {"pod": "roomy"}


@pytest.mark.parametrize("passes", [[False, False], False])
def test_a_list_or_one_bool_does_for_a_mask(passes):
    sim = sim_with(filter_nodes=lambda self, shape: [("barred", passes)])
    sim.add_nodes(2)
    sim.add_pod("pod", cpu=1)
    assert not sim.run()
    assert "2 barred" in str(sim.refusal("pod"))
