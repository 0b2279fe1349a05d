"""Quota by accelerator model, for pods that ask only for nvidia.com/gpu."""

from collections import Counter

import pytest

from tests.unit.support.history import PRESET
from tests.unit.support.making_room import config
from tests.unit.support.sim import GPU, Sim
from volcano_py.api.node import NODE
from volcano_py.cluster.refusal import Cause

LABEL = "nvidia.com/gpu.product"
H100, A100 = "accelerator/H100", "accelerator/A100"
ON_H100 = {"nodeSelector": {LABEL: "H100"}}
EITHER_PLUGIN = pytest.mark.parametrize(
    "text", [PRESET, config(sharing="capacity")], ids=["preset", "capacity"]
)


def mixed(text=PRESET, label=LABEL):
    sim = Sim(text)
    sim.add_node("a100", {label: "A100"}, gpus=8)
    sim.add_node("h100", {label: "H100"}, gpus=8)
    return sim


def by_node(sim, queue):
    for _ in range(3):
        sim.run(1)
        sim.replace_terminating()
    sim.run(1)
    pods = sim.cluster.pods.values()
    return Counter(p.node for p in pods if p.node and sim.cluster.gangs.of(p).queue.name == queue)


@pytest.mark.parametrize("text", [PRESET, "actions: allocate"])
@pytest.mark.parametrize("size", [1, 5])
def test_a_pod_that_accepts_several_models_goes_where_its_queue_has_quota(text, size):
    sim = mixed(text)
    sim.allot("team", capability={H100: 2, A100: 3})
    for number in range(10 // size):
        sim.submit(f"g{number}", size, queue="team", gpus=1)
    assert by_node(sim, "team") == {"h100": 2, "a100": 3}
    assert sim.queue("team").allocated == {H100: 2, A100: 3, GPU: 5, "pods": 5}


def test_the_refusal_is_one_of_quota_and_ends_when_quota_is_given_back():
    sim = mixed()
    sim.allot("parent", capability={H100: 4})
    sim.allot("team", parent="parent")
    for name in ("first", "second"):
        sim.submit(name, queue="team", gpus=4, spec=ON_H100)
    sim.run()
    refusal = sim.refusal("second-0")
    assert (refusal.cause, refusal.resource, refusal.scope) == (Cause.QUOTA, H100, "queue/parent")
    sim.finish("first-0")
    assert "second-0" in sim.run()


def test_priority_frees_quota_of_a_model():
    sim = mixed()
    sim.allot("team", capability={H100: 4})
    sim.start("other-model", ["a100"], queue="team", gpus=4)
    sim.start("low", ["h100"], queue="team", gpus=4, age=100)
    sim.submit("urgent", queue="team", gpus=4, spec=ON_H100, priority=9)
    sim.run()
    assert sim.evicted == ["low-0"]
    assert "urgent-0" in sim.let_victims_go()


@EITHER_PLUGIN
def test_a_guarantee_of_a_model_is_withheld_on_that_model(text):
    sim = mixed(text)
    sim.allot("sure", guarantee={H100: 6}, deserved={H100: 6})
    sim.submit_to("default", 16)
    assert by_node(sim, "default") == {"h100": 2, "a100": 8}


@EITHER_PLUGIN
def test_a_pod_prefers_the_model_that_its_queue_deserves(text):
    sim = mixed(text)
    sim.allot("team", deserved={H100: 3})
    sim.submit_to("team", 5)
    assert by_node(sim, "team") == {"h100": 3, "a100": 2}


@EITHER_PLUGIN
@pytest.mark.parametrize("spec", [{}, ON_H100])
def test_a_deserved_model_is_taken_back_and_no_more(text, spec):
    sim = mixed(text)
    sim.allot("owner", deserved={H100: 3})
    sim.allot("borrower", deserved=16)
    sim.submit_to("borrower", 16, owner=True)
    sim.run()
    sim.submit_to("owner", 8, owner=True, spec=spec)
    assert by_node(sim, "owner") == {"h100": 3}
    assert len(sim.evicted) == 3


def test_a_job_with_no_pods_yet_is_admitted_for_its_model():
    sim = mixed(config(sharing="capacity"))
    sim.allot("owner", deserved={H100: 8})
    sim.submit_to("default", 16)
    sim.run()
    for name in ("first", "second"):
        sim.submit(name, 0, minimum=1, queue="owner", group={"minResources": {GPU: 8}})
    sim.run()
    assert [sim.gang(name).admitted for name in ("first", "second")] == [True, False]


def test_running_pods_are_charged_anew_when_a_quota_or_a_label_appears():
    sim = mixed(label="model")
    sim.start("old", ["h100"], gpus=4)
    sim.run()
    sim.allot("default", capability={H100: 4})
    sim.run()
    assert H100 not in sim.queue("default").allocated
    sim.configure(
        PRESET.replace("gangReadySeconds:", "acceleratorModelLabel: model, gangReadySeconds:")
    )
    sim.run()
    assert sim.queue("default").allocated[H100] == 4
    sim.patch(NODE, "h100", metadata={"labels": {"model": "H200"}})
    sim.run()
    assert H100 not in sim.queue("default").allocated


@pytest.mark.parametrize("scarce", ["A100", "H100"])
def test_packing_leaves_a_model_to_the_pods_that_need_it(scarce):
    sim = mixed()
    sim.submit("choosy", gpus=1, spec={"nodeSelector": {LABEL: scarce}})
    sim.run()
    sim.submit("easy", gpus=1)
    assert sim.run()["easy-0"] != scarce.lower()
