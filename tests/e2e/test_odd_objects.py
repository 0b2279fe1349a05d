"""Nothing that the API server accepts keeps an unrelated pod from being bound."""

import json
from collections import Counter
from http import HTTPStatus

import pytest

from tests.e2e.harness import KUBE_SCHEDULER, ApiError, eventually, node, pod
from tests.e2e.odd_objects import OddObjects
from tests.e2e.test_large_objects import DEEPEST, nested_job
from tests.e2e.test_queues import CAPACITY
from tests.job_manifests import job, task
from tests.unit.scheduling.test_faults import anti_affinity, made_up
from tests.unit.support.sim import OWNER
from volcano_py.api.command import COMMAND
from volcano_py.api.job import JOB
from volcano_py.api.nodeshard import NODE_SHARD
from volcano_py.cluster.cache import Cluster
from volcano_py.errors import UserError

SOUND = {"key": "sound", "effect": "NoSchedule"}
ON_THE_SOUND_NODE = {"nodeSelector": {"kubernetes.io/hostname": "sound"}, "tolerations": [SOUND]}
GATE = "--feature-gates=NamespaceQueue=true"


@pytest.fixture
def processes(cluster, start_operator):
    """The batch scheduler with the controllers, and the agent scheduler."""
    cluster.create(node("sound", taints=[SOUND]))
    started = [
        start_operator("--leader-elect", GATE, config=CAPACITY, wait=False),
        start_operator(roles="agent", wait=False),
    ]
    return [each.start() for each in started]


def assert_unrelated_work_runs(cluster, name):
    cluster.add_pod(f"{name}-batch", memory="1Mi", **ON_THE_SOUND_NODE)
    cluster.add_pod(f"{name}-agent", scheduler="volcano-py-agent", **ON_THE_SOUND_NODE)
    cluster.create(job(task(pod=ON_THE_SOUND_NODE), name=name))
    for suffix in ("batch", "agent", "worker-0"):
        eventually(lambda s=suffix: cluster.get("pod", f"{name}-{s}")["spec"]["nodeName"], "sound")


def assert_unharmed_before_and_after_a_restart(cluster, processes):
    for name in ("before", "after"):
        assert_unrelated_work_runs(cluster, name)
        for process in processes:
            assert process.get("/healthz")[0] == HTTPStatus.OK
            assert not process.metric("volcano_watch_errors_total")
            assert "Traceback" not in process.log
            for stage in ("place", "reconcile", "write"):
                assert not process.metric("volcano_object_faults_total", stage=stage)
        if name == "before":
            for process in processes:
                process.stop()
                process.start(wait=False)
            for process in processes:
                process.start()


def send(cluster, method, path, body, **options):
    """For bodies that no JSON library would write."""
    return cluster.api.run(cluster.api.client.request(method, path, body, **options))


def add_pod_with_a_latin1_byte(cluster):
    cluster.add_pod("latin", scheduler=KUBE_SCHEDULER)
    entry = {"manager": "m", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    fields = {"fieldsV1": {"f:metadata": {"f:labels": {"f:caf?": {}}}}}
    manifest = cluster.get("pod", "latin")
    manifest["metadata"]["managedFields"] = [entry | fields]
    body = json.dumps(manifest).encode().replace(b"caf?", b"caf\xe9")
    assert b"caf\xe9" in send(cluster, "PUT", cluster.path("pod", "latin"), body)


def add_odd_objects(cluster, count, seed):
    """Add so many that the API server accepts, and at least one of each kind that it serves."""
    wanted = {*Cluster(feature_gates=["NamespaceQueue"]).handlers, JOB, COMMAND, NODE_SHARD}
    served = [kind for kind in wanted if cluster.api.answers(kind.path())]
    missing, accepted = {(kind.group, kind.name) for kind in served}, Counter()
    for tried, manifest in enumerate(OddObjects(seed)):
        if accepted.total() >= count and not missing:
            return
        assert tried < 3 * count + 200, f"too few are accepted, and none of {missing}"
        group, name = manifest["apiVersion"].rpartition("/")[0], manifest["kind"]
        if name == "Namespace":  # Those of an earlier test may still be there.
            manifest["metadata"]["name"] += f"-{cluster.namespace}"
        try:
            cluster.create(manifest)
        except ApiError as error:
            assert not error.transient
        except UserError:
            assert (group, name) not in missing  # The cluster does not serve the kind.
        else:
            accepted[name] += 1
            missing.discard((group, name))


def test_objects_that_are_known_to_be_hard_stop_nothing(cluster, processes):
    batch = processes[0]
    cluster.add_nodes(1, gpus=1)
    cluster.add_pod("unreadable", gpus=1, scheduler=KUBE_SCHEDULER, nodeName="node-0")
    eventually(cluster.running, {"unreadable"})
    year_zero = {"status": {"startTime": "0000-06-01T00:00:00Z"}}
    cluster.patch("pod", "unreadable", year_zero, subresource="status")
    add_pod_with_a_latin1_byte(cluster)
    send(cluster, "POST", cluster.path("vcjob"), nested_job(DEEPEST).encode())
    cluster.add_pod("terms", **anti_affinity(1000))
    cluster.add_pod("names", resources=made_up(10_000))
    climbing = pod("climbing")
    owner = OWNER | {"uid": "../../../kube-system/podgroups/x"}
    climbing["metadata"]["ownerReferences"] = [owner]
    cluster.create(climbing, pod("next", gpus=1))

    for name, reason in {
        "terms": "more than 64 pod affinity terms",
        "names": "more than 64 resource names",
        "next": "nvidia.com/gpu",
    }.items():
        eventually(
            lambda n=name, r=reason: r in cluster.condition("pod", n, "PodScheduled")["message"]
        )
    eventually(lambda: cluster.get("vcjob", "deep")["status"]["state"]["reason"], "InvalidSpec")
    eventually(lambda: cluster.names("pg"))
    assert (
        "status.startTime"
        in eventually(lambda: cluster.events("unreadable", "SetAside"))[0]["message"]
    )
    assert batch.log.count("cannot read Pod") == 1
    assert batch.metric("volcano_object_faults_total", stage="read") == 1
    assert batch.get("/metrics")[1].count("example.com/") < 100

    assert_unharmed_before_and_after_a_restart(cluster, processes)
    assert {"climbing", "next"} & cluster.bound().keys() == {"climbing"}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("count", [120, pytest.param(2000, marks=pytest.mark.long)])
def test_generated_objects_stop_nothing(cluster, processes, count):
    cluster.allow_rejections = True  # Some pods name their nodes themselves.
    add_odd_objects(cluster, count, seed=count)
    assert_unharmed_before_and_after_a_restart(cluster, processes)
