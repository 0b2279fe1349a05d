import pytest

from volcano_py.cluster.refusal import Cause

NEEDS = {
    **{
        f"inline disks, such as its volume {disk}": {"volumes": [{"name": disk, disk: {}}]}
        for disk in ("iscsi", "rbd", "gcePersistentDisk", "awsElasticBlockStore")
    },
}


@pytest.mark.parametrize("need", NEEDS)
def test_a_pod_with_a_need_we_cannot_evaluate_waits_and_so_does_its_gang(sim, need):
    sim.add_nodes(1)
    sim.add_pod("alone", cpu=1, spec=NEEDS[need])
    sim.add_group("job", 2)
    sim.add_pod("plain", group="job", cpu=1)
    sim.add_pod("needy", group="job", cpu=1, spec=NEEDS[need])
    assert not sim.run()
    for pod in ("alone", "plain", "needy"):
        assert sim.refusal(pod).cause is Cause.UNSUPPORTED
        assert need in str(sim.refusal(pod))
