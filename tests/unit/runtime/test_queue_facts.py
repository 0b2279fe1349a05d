"""What the scheduler reports on a Queue."""

import pytest

from tests.unit.support.history import PRESET
from tests.unit.support.making_room import config
from tests.unit.support.sim import Sim
from volcano_py.api import keys
from volcano_py.api.builtin import NAMESPACE
from volcano_py.explanation.overview import Overview
from volcano_py.runtime.status.queue_allocation import QueueFacts
from volcano_py.scheduling.config import DEFAULT_CONFIG

EVERYTHING = {"deserved": 2, "guarantee": 1, "weight": 2, "priority": 1, "reclaimable": False}


def ignored(sim, name):
    sim.run()
    facts = dict(QueueFacts(sim.cluster).read(sim.scheduler))[sim.queue(name)]
    return {each.field: each.reason for each in facts.ignored}


@pytest.mark.parametrize(
    ("text", "of_leaf", "of_parent"),
    [
        (PRESET, set(), {"priority"}),
        (DEFAULT_CONFIG, {"deserved", "reclaimable"}, set(EVERYTHING)),
        (config(sharing="capacity"), {"weight"}, set(EVERYTHING)),
        ("actions: allocate", set(EVERYTHING), set(EVERYTHING)),
    ],
    ids=["preset", "default", "capacity", "no plugins"],
)
def test_a_field_that_has_no_effect_is_reported(text, of_leaf, of_parent):
    sim = Sim(text)
    sim.add_nodes(1, gpus=8)
    sim.allot("parent", **EVERYTHING)
    sim.allot("leaf", parent="parent", **EVERYTHING)
    assert ignored(sim, "leaf").keys() == of_leaf
    assert ignored(sim, "parent").keys() == of_parent
    assert not ignored(sim, "default")


def test_a_key_that_matches_nothing_is_reported():
    sim = Sim(PRESET)
    sim.add_nodes(1, labels={"nvidia.com/gpu.product": "H100"}, gpus=8)
    names = ("nvidia.com/gpu.H100", "accelerator/H10", "accelerator/H100", "cpus", "cpu")
    sim.allot("team", capability=dict.fromkeys(names, 16))
    reasons = ignored(sim, "team")
    assert len(reasons) == 3
    assert "accelerator/MODEL" in reasons["capability[nvidia.com/gpu.H100]"]
    assert "'accelerator/H100'" in reasons["capability[accelerator/H10]"]
    assert "'cpu'" in reasons["capability[cpus]"]


def test_the_counts_on_a_queue_are_those_of_top():
    sim = Sim()
    facts = QueueFacts(sim.cluster)
    sim.add_nodes(1, gpus=8)
    sim.add_queue("parent")
    sim.add_queue("leaf", parent="parent")
    lone, _ = sim.submit_to("leaf", 2)
    sim.submit("elastic", 3, minimum=1, queue="leaf", gpus=4)
    sim.submit("unborn", 0, minimum=1, queue="leaf")
    for expected in ((3, 2), (2, 2)):
        sim.run()
        counts = {q.name: (f.running_gangs, f.waiting_gangs) for q, f in facts.read(sim.scheduler)}
        rows = {row.name: (row.running, row.waiting) for row in Overview(sim.cluster).queues()}
        assert counts["leaf"] == counts["parent"] == rows["leaf"] == rows["parent"] == expected
        sim.finish(lone)


@pytest.mark.parametrize(("enabled", "queue"), [(False, "default"), (True, "ours")])
def test_a_namespace_can_name_the_queue_of_its_pod_groups(enabled, queue):
    setting = f"configurations: [{{name: enqueue, arguments: {{queueFromNamespace: {enabled}}}}}]"
    sim = Sim(DEFAULT_CONFIG + setting)
    sim.add_nodes(1)
    sim.put(NAMESPACE, "team", metadata={"annotations": {keys.QUEUE_NAME: "ours"}})
    for name in ("ours", "named"):
        sim.add_queue(name)
    sim.submit("unnamed", cpu=1)
    sim.submit("named", cpu=1, queue="named")
    for _ in range(2):
        assert len(sim.run()) == 2
        assert [sim.gang(name).queue.name for name in ("unnamed", "named")] == [queue, "named"]
        sim.restart()
