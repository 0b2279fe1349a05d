import pytest

from tests.unit.support.sim import Sim
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.resource_quota import RESOURCE_QUOTA


def limited(hard, used=(), **spec):
    sim = Sim("actions: enqueue, allocate\ntiers: [plugins: [name: resourcequota]]")
    sim.add_nodes(1)
    sim.put(RESOURCE_QUOTA, "cap", spec={"hard": hard, **spec}, status={"used": dict(used)})
    return sim


def phases(sim, *names):
    sim.run()
    return [sim.gang(name).phase for name in names]


@pytest.mark.parametrize(
    ("key", "asked", "phase"),
    [
        ("cpu", {"requests.cpu": 6}, "Inqueue"),
        ("cpu", {"requests.cpu": 7}, "Pending"),
        ("requests.cpu", {"cpu": 7}, "Pending"),
        ("limits.cpu", {"cpu": 7}, "Inqueue"),
        ("limits.cpu", {"limits.cpu": 7}, "Pending"),
        ("count/pods", {"pods": 7}, "Pending"),
    ],
)
def test_a_group_must_fit_what_its_namespace_has_left(key, asked, phase):
    sim = limited({key: 8}, {key: 2})
    sim.add_group("job", 1, minResources=asked)
    sim.add_group("job", 1, "elsewhere", minResources=asked)
    assert phases(sim, "job", "elsewhere/job") == [phase, "Inqueue"]


def test_an_admitted_group_holds_its_quota_until_it_goes():
    sim = limited({"cpu": 8})
    for name in "ab":
        sim.add_group(name, 1, minResources={"cpu": 6})
    assert phases(sim, "a", "b") == ["Inqueue", "Pending"]
    sim.restart()
    assert phases(sim, "a", "b") == ["Inqueue", "Pending"]
    sim.delete(POD_GROUP, "a")
    assert phases(sim, "b") == ["Inqueue"]


def test_pods_that_exist_are_not_counted_twice():
    sim = limited({"cpu": 8}, {"cpu": 8})
    sim.add_gang("job", 2, cpu=4, group={"minResources": {"cpu": 8}})
    assert len(sim.run()) == 2


def test_a_scoped_quota_is_left_to_kubernetes():
    sim = limited({"cpu": 1}, scopes=["Terminating"])
    sim.add_group("job", 1, minResources={"cpu": 6})
    assert phases(sim, "job") == ["Inqueue"]
