"""The hook `revocations`, as another package's plugin uses it."""

from tests.unit.support.making_room import config
from tests.unit.support.sim import Sim
from volcano_py.plugin import Plugin, Revocation


def running(answer):
    class Theirs(Plugin):
        name = "theirs"

        def revocations(self, now):
            return answer(list(self.cluster.pods.values()))

    sim = Sim(config("theirs", actions=""), plugins=[Theirs])
    sim.add_nodes(1)
    sim.start("job", ["n0"] * 2, cpu=1)
    sim.add_pod("system", namespace="kube-system", node="n0", cpu=1)
    return sim


def test_a_pod_that_is_named_twice_goes_once_and_a_protected_one_stays():
    sim = running(lambda pods: [Revocation(pods + pods, "recalled"), Revocation(pods, "again")])
    sim.run()
    assert sim.evicted == ["job-0", "job-1"]


def test_a_wrong_answer_evicts_nothing_and_stops_no_scheduling():
    sim = running(lambda pods: [Revocation([pod.name for pod in pods], "recalled")])
    sim.expects_faults = True
    sim.add_pod("new", cpu=1)
    assert "new" in sim.run()
    assert not sim.evicted
    assert "revocations of the plugin theirs gave" in str(sim.cluster.faults.unreported[0].error)
