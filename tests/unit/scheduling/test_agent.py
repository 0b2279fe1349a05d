"""The agent scheduler's core, alone and as one of several replicas."""

from dataclasses import replace

import pytest

from tests.unit.support.sim import Sim
from volcano_py.cluster.agent_cache import AgentCluster
from volcano_py.errors import UserError
from volcano_py.scheduling.agent import AgentScheduler
from volcano_py.scheduling.config import DEFAULT_AGENT_CONFIG, DEFAULT_CONFIG, parse_config


class AgentSim(Sim):
    def __init__(self, namespaces=()):
        self._namespaces = namespaces
        super().__init__(DEFAULT_AGENT_CONFIG)

    def rebuilt(self):
        return AgentScheduler(AgentCluster(["volcano-py"], self._namespaces), self._config)

    def add_queue(self, name, **spec):
        """It watches none."""

    def join(self, name, **shards):
        shards = {replica: frozenset(nodes) for replica, nodes in shards.items()}
        self.cluster.node_scope = replace(self.cluster.node_scope, shard=shards[name])
        self.scheduler.configure(self._config)
        self.scheduler.set_replicas(name, shards)


def replica(name, pods, cpu_of_b=64):
    sim = AgentSim()
    sim.add_node("of-a")
    sim.add_node("of-b", cpu=cpu_of_b)
    sim.join(name, a=["of-a"], b=["of-b"])
    for number in range(pods):
        sim.add_pod(f"p{number}", cpu=1)
    return sim


def test_pods_go_by_priority_and_then_as_they_came_and_no_annotation_jumps_the_line():
    sim = AgentSim()
    sim.add_nodes(1, cpu=2)
    sim.add_pod("z-first", cpu=1)
    sim.add_pod("pushy", cpu=1, annotations={"volcano.sh/scheduling-priority": "100"})
    sim.add_pod("urgent", cpu=1, spec={"priority": 10})

    assert set(sim.run()) == {"z-first", "urgent"}


def test_a_pod_that_fits_nowhere_sleeps_until_room_is_freed():
    sim = AgentSim()
    sim.add_nodes(1, gpus=1)
    sim.add_pod("resident", gpus=1, node="n0", foreign=True)
    sim.add_pod("late", gpus=1)
    assert "late" not in sim.run()
    assert "short of nvidia.com/gpu" in str(sim.refusal("late"))
    assert not sim.scheduler.unfinished

    sim.finish("resident")
    assert "late" in sim.run()


def test_pods_of_one_owner_wait_neither_for_it_nor_for_each_other_nor_for_a_queue():
    sim = AgentSim()
    sim.add_nodes(1, cpu=2)
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "r", "uid": "r"}
    for name, cpu in ("large", 3), ("small", 1), ("free", None):
        sim.add_pod(name, cpu=cpu, owner=owner | {"controller": True}, queue="missing")

    assert set(sim.run()) == {"small", "free"}


def test_other_namespaces_and_members_of_pod_groups_are_refused():
    sim = AgentSim(namespaces=["team"])
    sim.add_nodes(1)
    sim.add_pod("allowed", cpu=1)
    sim.add_pod("stranger", cpu=1, namespace="other")
    sim.add_pod("member", cpu=1, group="gang")

    assert set(sim.run()) == {"allowed"}
    assert "--agent-namespace" in str(sim.refusal("other/stranger"))
    assert "PodGroup" in str(sim.refusal("member"))


def test_replicas_divide_the_pods_and_each_binds_in_its_own_shard():
    of_a, of_b = replica("a", 40).run(), replica("b", 40).run()

    assert (set(of_a.values()), set(of_b.values())) == ({"of-a"}, {"of-b"})
    assert len(of_a) + len(of_b) == len(of_a | of_b) == 40
    assert min(len(of_a), len(of_b)) >= 10


def test_a_replica_takes_at_once_what_the_owner_cannot_fit():
    assert len(replica("a", 40, cpu_of_b="500m").run()) == 40


def test_a_replica_takes_what_the_owner_has_left_waiting():
    sim = replica("a", 40)
    own = len(sim.run())

    assert len(sim.run(seconds=0.9)) == own < 40
    assert len(sim.run(seconds=1)) == 40


def test_only_the_owner_says_why_a_pod_waits():
    def explained(name):
        sim = replica(name, 0)
        for number in range(20):
            sim.add_pod(f"p{number}", cpu=100)
        sim.run()
        return {gang.key for gang in sim.cluster.gangs if gang.refusal}

    of_a, of_b = explained("a"), explained("b")
    assert len(of_a) + len(of_b) == len(of_a | of_b) == 20


def test_the_loser_of_a_race_for_a_pod_gets_its_room_back():
    sim = AgentSim()
    sim.add_node("mine", cpu=1)
    sim.add_pod("contested", cpu=1)
    ((bind,),) = (plan.binds for plan in sim.scheduler.session(sim.now) if plan)
    sim.start_pod("contested", "theirs")
    sim.cluster.bind_failed(bind.pod, bind.uid, "conflict", sim.now)
    sim.add_pod("next", cpu=1)

    assert sim.run() == {"contested": "theirs", "next": "mine"}


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (DEFAULT_CONFIG, "only allocates; remove 'enqueue'"),
        (DEFAULT_AGENT_CONFIG + "  - name: gang\n", "config:6:5: .* remove 'gang'"),
    ],
)
def test_the_config_takes_nothing_about_gangs_or_queues(config, cause):
    with pytest.raises(UserError, match=cause):
        parse_config(config, agent=True)
