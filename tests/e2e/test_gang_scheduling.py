import pytest

from tests.e2e.harness import (
    GPU,
    KUBE_SCHEDULER,
    STOP_SECONDS,
    ApiError,
    consistently,
    eventually,
    pod,
    pod_group,
)
from volcano_py.api import keys


def status(cluster, group):
    return cluster.get("pg", group)["status"]


def reason(cluster, name):
    return cluster.condition("pod", name, "PodScheduled")["reason"]


def test_a_gang_waits_whole_says_why_and_runs_to_completion(cluster, operator):
    first, _ = cluster.add_nodes(2, gpus=8)
    held = {STOP_SECONDS: "infinity"}
    cluster.add_pod("foreign", gpus=8, scheduler=KUBE_SCHEDULER, nodeName=first, annotations=held)
    cluster.add_gang("job", 2, gpus=8)
    for name in ("job-0", "job-1"):
        eventually(lambda name=name: reason(cluster, name), "Unschedulable")
    waiting = eventually(lambda: cluster.condition("pg", "job", "Unschedulable"))
    assert (waiting["status"], waiting["reason"]) == ("True", "NotEnoughResources")
    assert waiting["message"].startswith("2/2 tasks in gang unschedulable: ")
    assert GPU in eventually(lambda: cluster.events("job-0", "FailedScheduling"))[0]["message"]

    cluster.delete("pod", "foreign")
    consistently(lambda: cluster.bound("job"), {})
    assert "nominatedNodeName" not in cluster.get("pod", "job-0")["status"]
    cluster.release("foreign")
    eventually(lambda: status(cluster, "job")["running"], 2)
    assert cluster.condition("pg", "job", "Unschedulable")["status"] == "False"
    assert cluster.condition("pg", "job", "Scheduled")["status"] == "True"
    assert cluster.kubectl("get", "pg").stdout.split()[5:9] == ["job", "Running", "2", "2"]
    for name in ("job", "job-0", "job-1"):
        eventually(lambda name=name: cluster.events(name, "Scheduled"))

    cluster.finish("job-0")
    eventually(lambda: status(cluster, "job")["succeeded"], 1)
    eventually(lambda: status(cluster, "job")["attempts"][0]["pods"], 2)
    before = status(cluster, "job")
    assert before["phase"] == "Running"
    operator.restart()
    consistently(lambda: status(cluster, "job"), before)
    cluster.finish("job-1")
    eventually(lambda: status(cluster, "job")["phase"], "Completed")
    eventually(
        lambda: [each["reason"] for each in status(cluster, "job")["attempts"]], ["Completed"]
    )


def test_pods_may_come_before_their_group(cluster, operator):
    cluster.add_nodes(1)
    cluster.create(pod(name, group="job", cpu=1) for name in "ab")
    eventually(lambda: reason(cluster, "a"), "Schedulable")
    assert not cluster.names("pg")
    cluster.create(pod_group("job", 3))
    eventually(lambda: cluster.condition("pg", "job", "Unschedulable")["reason"], "NotEnoughTasks")
    assert not cluster.bound()
    cluster.add_pod("c", group="job", cpu=1)
    eventually(cluster.running, {"a", "b", "c"})


def test_pods_held_by_quota_do_not_ask_for_more_nodes(cluster, operator):
    cluster.add_nodes(1, cpu=64)
    cluster.add_queue("small", capability={"cpu": 8})
    cluster.add_gang("job", 5, min_member=1, queue="small", cpu=4)
    eventually(cluster.running, {"job-0", "job-1"})
    for name in ("job-2", "job-3", "job-4"):
        eventually(lambda name=name: reason(cluster, name), "QueueLimit")
        assert "queue/small" in cluster.condition("pod", name, "PodScheduled")["message"]


def test_a_bind_that_keeps_failing_is_shown_and_retried(cluster, operator):
    (node,) = cluster.add_nodes(1, gpus=8)
    cluster.create("""
        apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicy
        metadata: {name: no-binds}
        spec:
          matchConstraints:
            resourceRules:
            - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding]}
          validations: [{expression: "false", message: binds are frozen}]
        ---
        apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicyBinding
        metadata: {name: no-binds}
        spec: {policyName: no-binds, validationActions: [Deny]}
    """)

    def frozen():
        with pytest.raises(ApiError) as refused:
            cluster.bind("absent", node)
        return "binds are frozen" in str(refused.value)

    eventually(frozen)
    cluster.add_gang("job", 1, gpus=8)
    eventually(lambda: reason(cluster, "job-0"), "SchedulerError")
    assert "binds are frozen" in cluster.condition("pod", "job-0", "PodScheduled")["message"]
    assert status(cluster, "job")["phase"] == "Inqueue"
    cluster.delete("validatingadmissionpolicybinding", "no-binds")
    eventually(cluster.running, {"job-0"})


def test_a_gang_left_half_started_by_a_crash_is_released(cluster, start_operator):
    (node,) = cluster.add_nodes(1, gpus=8)
    group = cluster.create(pod_group("job", 2))
    owner = {"apiVersion": group["apiVersion"], "kind": "PodGroup", "name": "job"}
    owner |= {"uid": group["metadata"]["uid"], "controller": True}
    for member in (
        pod("job-0", group="job", gpus=8, nodeName=node),
        pod("job-1", group="job", gpus=8),
    ):
        member["metadata"]["ownerReferences"] = [owner]
        cluster.create(member)
    start_operator(
        config="""
        actions: allocate
        configurations: [{name: allocate, arguments: {gangRepairSeconds: 1}}]
        """
    )
    eventually(lambda: cluster.names("pod"), {"job-1"})
    assert "below its minimum" in eventually(lambda: cluster.events("job-0", "Evict"))[0]["message"]
    assert not cluster.bound()


def workload(kind, name, minimum, **spec):
    template = pod("", gpus=4, labels={"app": name}, restartPolicy="Always")
    template = {"metadata": {"labels": {"app": name}}, "spec": template["spec"]}
    if kind == "Job":
        template["spec"]["restartPolicy"] = "Never"
    else:
        spec["selector"] = {"matchLabels": {"app": name}}
    return {
        "apiVersion": "batch/v1" if kind == "Job" else "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "annotations": {keys.GROUP_MIN_MEMBER: str(minimum)}},
        "spec": {"template": template, **spec},
    }


def test_workloads_get_automatic_groups_and_plain_pods_do_not(cluster, operator):
    cluster.add_nodes(1, gpus=4)
    job, *_ = cluster.create(
        workload("Job", "job", 2, parallelism=2, completions=2),
        workload("Deployment", "web", 2, replicas=2),
        workload("StatefulSet", "db", 2, replicas=2, podManagementPolicy="Parallel"),
        pod("plain", cpu=1),
    )
    eventually(lambda: [g["spec"]["minMember"] for g in cluster.list("pg")], [2, 2, 2])
    eventually(lambda: len(cluster.pods()), 7)
    eventually(cluster.running, {"plain"})
    name = f"podgroup-{job['metadata']['uid']}"
    assert cluster.get("pg", name)["spec"]["minResources"][f"requests.{GPU}"] == "8"

    cluster.add_nodes(5, gpus=4)
    eventually(lambda: [g["status"]["running"] for g in cluster.list("pg")], [2, 2, 2])
    eventually(lambda: len(cluster.pods(name)), 2)
    cluster.kubectl("scale", "deployment/web", "statefulset/db", "--replicas=0")
    eventually(lambda: cluster.names("pg"), {name})
