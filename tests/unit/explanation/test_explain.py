import json

import pytest

from tests.unit.support.explaining import cli, saved
from tests.unit.support.making_room import config
from tests.unit.support.sim import GPU, WITHOUT_ENQUEUE, Sim, topology_sim
from tests.unit.support.topology import PACKING, hard
from volcano_py.api import keys
from volcano_py.api.base import rfc3339
from volcano_py.api.job import JOB
from volcano_py.api.podgroup import POD_GROUP


@pytest.fixture
def explain(tmp_path):
    def run(sim, name, *flags, config=None):
        return cli(
            "explain", name, "-n", "team", "--snapshot", saved(sim, tmp_path, config), *flags
        )

    return run


@pytest.fixture
def answer(explain):
    def run(*arguments, **options):
        result = explain(*arguments, "-o", "json", **options)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)["items"][0]

    return run


def test_a_gang_that_needs_one_rack_is_told_which_is_closest_and_who_is_in_the_way(explain):
    sim = topology_sim()
    sim.add_tree(2, 2, gpus=8)
    for node, gpus in (("node0", 8), ("node2", 4)):
        sim.add_pod(f"on-{node}", node=node, gpus=gpus)
    sim.add_pod("bystander", node="node3", cpu=1)
    sim.add_job("train", 2, hard(1), gpus=8, cpu=1)
    sim.run(5)

    assert explain(sim, "train", config=PACKING).stdout.splitlines() == [
        "PodGroup team/train is waiting.",
        "Reason:         must fit in one tier-1 HyperNode, and s1 is closest: "
        f"needs 16 {GPU}, hypernode/s1 has 12 left",
        f"Needs:          2 pods, 16 {GPU}, 2 cpu",
        "Queue:          default, place 1 of 1",
        "Expected start: unknown",
        "Unblocked by:   room on node2, node3, now used by team/on-node2",
    ]


def test_the_place_in_the_queue_follows_priority_and_then_age(answer):
    sim = Sim()
    sim.start("resident", sim.add_nodes(1, gpus=8), gpus=8)
    sim.add_queue("other")
    sim.submit("elsewhere", gpus=8, queue="other")
    for name, priority in (("old", 0), ("new", 0), ("urgent", 9)):
        sim.submit(name, gpus=8, priority=priority)
        sim.run(10)

    said = answer(sim, "pg/new")

    assert (said["position"], said["waiting"]) == (3, 3)
    assert said["ahead"] == ["team/urgent", "team/old"]


@pytest.mark.parametrize("reserved", [False, True])
def test_the_expected_start_comes_from_the_estimates_of_running_work(answer, reserved):
    plugins = [("reservation", "{reservation.waitSeconds: 5}")] * reserved
    sim = Sim(text := config(*plugins, actions=""))
    for node, estimate in zip(sim.add_nodes(3, gpus=8), ("3h", "1h", "2h"), strict=True):
        sim.start(f"on-{node}", [node], gpus=8, annotations={keys.RUNNING_ESTIMATE: estimate})
    began = sim.now
    sim.submit("large", 2, gpus=8)
    sim.run(10)

    said = answer(sim, "large", config=text)

    assert (said["expectedStart"], said["reserved"]) == (rfc3339(began + 7200), reserved)
    assert said["remedy"] == "room on n1, n2, now used by team/on-n1, team/on-n2"


@pytest.mark.parametrize(
    ("pods", "reason", "remedy"),
    [
        ({"gpus": 4, "queue": "small"}, "has 6 left", f"from 6 {GPU} to at least 8"),
        ({"gpus": 1, "queue": "none"}, "queue/none does not exist", "an open leaf queue"),
        ({"gpus": 9}, f"short of {GPU}", "would not fit even if all batch work ended"),
        ({"foreign": True}, "train-0 names the scheduler default-scheduler", "schedulerName"),
        ({"gpus": 1, "minimum": 3}, "1 more of the gang's pods", "creating the pods"),
        ({"spec": {"schedulingGates": [{"name": "a"}]}}, "gates hold back 2 of 2", "removing them"),
        (
            {"spec": {"volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "a"}}]}},
            "PersistentVolumeClaim team/a does not exist",
            "free room will not help",
        ),
    ],
)
def test_each_obstacle_has_its_remedy(sim, answer, pods, reason, remedy):
    sim.add_nodes(4, gpus=8)
    sim.add_queue("small", capability={GPU: 6})
    sim.add_gang("train", 2, **pods)
    sim.run()

    said = answer(sim, "train")

    assert said["verdict"] == "Waits"
    assert reason in said["reason"]
    assert remedy in said["remedy"]


def test_a_job_and_its_pods_are_found_by_name(sim, answer, explain):
    sim.add_nodes(1, gpus=8)
    owner = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "name": "train", "uid": "u"}
    sim.add_gang("train-u", 2, minimum=1, gpus=8)
    sim.patch(POD_GROUP, "train-u", metadata={"ownerReferences": [owner | {"controller": True}]})
    sim.add_pod("stranger", foreign=True)
    sim.run()

    assert answer(sim, "train")["kind"] == "Job"
    assert answer(sim, "vcjob/train")["placements"] == {"train-u-0": "n0"}
    assert answer(sim, "train-u-0")["verdict"] == "Placed"
    assert answer(sim, "pod/train-u-1")["verdict"] == "Waits"
    assert "did you mean 'train'?" in explain(sim, "trian").stderr
    assert "'default-scheduler', which is not ours" in explain(sim, "stranger").stderr
    assert "-n sets a namespace" in explain(sim, "team/train").stderr
    sim.finish("train-u-0")
    sim.run()
    sim.finish("train-u-1")
    assert answer(sim, "train")["verdict"] == "Ended"


def test_another_config_shows_whom_a_waiting_gang_would_evict(answer, tmp_path):
    sim = Sim(WITHOUT_ENQUEUE)
    sim.start("low", sim.add_nodes(1, gpus=8), gpus=8)
    sim.submit("high", gpus=8, priority=9)
    sim.run()
    (tmp_path / "preempt.conf").write_text(config())

    as_it_is = answer(sim, "high", config=WITHOUT_ENQUEUE)
    what_if = answer(sim, "high", "--scheduler-conf", tmp_path / "preempt.conf")

    assert (as_it_is["verdict"], as_it_is["recordedReason"]) == ("Waits", None)
    assert what_if["verdict"] == "StartsAfterEvictions"
    assert [victim["pod"] for victim in what_if["evictions"]] == ["team/low-0"]
    assert as_it_is["reason"] in what_if["recordedReason"]
    assert answer(sim, "high", "--scheduler-conf=gpu-cluster")["placements"] == {"high-0": "n0"}


def test_names_cannot_steer_the_terminal(sim, explain):
    name = "\x1b]0;[bold]\x07\u202e"
    sim.add_gang("train", 1, gpus=1, queue=name)
    sim.run()
    for result in (explain(sim, "train"), explain(sim, f"pod/{name}", "--scheduler-conf", name)):
        assert "[bold]" in result.output
        assert result.output.replace("\n", "").isprintable()


def job_without_pods(sim, name, pods, resources):
    owner = {"ownerReferences": [JOB.as_controller(name, "uid")]}
    sim.put(POD_GROUP, name, metadata=owner, spec={"minMember": pods, "minResources": resources})
    sim.run(1)


@pytest.mark.parametrize(
    ("pods", "resources", "remedy"),
    [
        (3, {GPU: "24"}, f"16 {GPU} more for cluster, from work that ends or from more nodes"),
        (2, {GPU: "18"}, f"a pod asks for at least 9 {GPU}, and no node has more than 8"),
        (5, {GPU: "40"}, f"the whole cluster has 32 {GPU}"),
        (1, {f"{GPU}s": "1"}, f"offer {GPU}s, or another request; did you mean '{GPU}'?"),
    ],
)
def test_a_job_that_is_not_admitted_is_told_what_it_needs_to_start(answer, pods, resources, remedy):
    sim = Sim()
    sim.start("first", sim.add_nodes(4, gpus=8)[:3], gpus=8)
    job_without_pods(sim, "second", pods, resources)

    assert answer(sim, "second")["remedy"].endswith(remedy)
