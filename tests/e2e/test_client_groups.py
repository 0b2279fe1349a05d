"""PodGroups in the shapes that other projects' operators write, replayed in their order."""

# ruff: noqa: F811
import json

import pytest

from tests.e2e.harness import GPU, consistently, eventually, pod, pod_group
from tests.e2e.harness.shared_operator import operator, shared_operator  # noqa: F401

QUEUE = "scheduling.volcano.sh/queue-name"
MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
TASK = "volcano.sh/task-spec"
COSCHEDULING = "scheduling.x-k8s.io"


def group(name, min_member, gpus, **spec):
    """As a Go client sends it: with a status, and with no minMember if that is 0."""
    manifest = pod_group(name, min_member, minResources={GPU: str(gpus)}, **spec)
    if not min_member:
        del manifest["spec"]["minMember"]
    return manifest | {"status": {"phase": "Pending"}}


def member(name, group_name="", **options):
    return pod(name, group=group_name, scheduler="volcano", **{"gpus": 1} | options)


def phase(cluster, name):
    return cluster.get("pg", name)["status"]["phase"]


def rewrite(cluster, name, spec):
    """Replace the whole object, and try again after a conflict with a status write."""
    eventually(lambda: cluster.replace(cluster.get("pg", name) | {"spec": spec}))


def owned_by(owner, manifest):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    manifest["metadata"]["ownerReferences"] = [reference | {"controller": True}]
    return manifest


def test_training_operator_waits_for_admission_before_it_makes_pods(cluster, operator):
    cluster.add_nodes(1, gpus=8)
    cluster.add_queue("research", capability={GPU: 2})
    cluster.create(group("first", 2, 2, queue="research"))
    eventually(lambda: phase(cluster, "first"), "Inqueue")
    cluster.create(group("second", 2, 2, queue="research"))

    roles = ("master", "worker")
    cluster.create(member(f"first-{role}", "first", annotations={TASK: role}) for role in roles)
    eventually(lambda: phase(cluster, "first"), "Running")
    assert phase(cluster, "second") == "Pending"

    cluster.finish("first-master", "first-worker")
    eventually(lambda: phase(cluster, "second"), "Inqueue")


def test_kuberay_grows_its_group_adds_a_late_submitter_and_empties_it(cluster, operator):
    cluster.add_nodes(1, gpus=3)
    name = "ray-demo-pg"
    cluster.create(group(name, 2, 3), member("head", name), member("worker-0", name))
    eventually(lambda: phase(cluster, name), "Running")
    cluster.create(member("submitter", name))
    eventually(cluster.running, {"head", "worker-0", "submitter"})

    rewrite(cluster, name, group(name, 4, 5)["spec"])
    cluster.create(member("worker-1", name), member("worker-2", name))
    eventually(lambda: cluster.condition("pod", "worker-1", "PodScheduled")["status"], "False")
    consistently(cluster.running, {"head", "worker-0", "submitter"})
    cluster.add_nodes(1, gpus=2)
    eventually(lambda: len(cluster.running()), 5)

    for pod_name in cluster.pods():
        cluster.delete("pod", pod_name)
    rewrite(cluster, name, {"queue": "default"})
    cluster.create(group("next", 2, 5), member("a", "next", gpus=3), member("b", "next", gpus=2))
    eventually(cluster.running, {"a", "b"})


def test_trainer_and_mpi_operator_keep_the_specs_that_they_wrote(cluster, operator):
    cluster.add_nodes(1, gpus=4)
    applied = pod_group("trainjob", 2, minResources={GPU: "2"})
    apply = ("apply", "--server-side", "--field-manager=trainer", "-f", "-")
    cluster.kubectl(*apply, input=json.dumps(applied))  # Suspended: no pods yet.
    written = cluster.create(group("mpijob", 3, 2))["spec"]
    cluster.create(member("launcher", "mpijob", gpus=0), member("worker-0", "mpijob"))
    eventually(lambda: phase(cluster, "trainjob"), "Inqueue")
    consistently(cluster.bound, {})

    cluster.create(member("worker-1", "mpijob"))
    cluster.create(member(f"node-{n}", "trainjob") for n in range(2))
    eventually(lambda: [phase(cluster, "mpijob"), phase(cluster, "trainjob")], ["Running"] * 2)

    # Had we taken over a field of the spec, this would be a conflict.
    applied["spec"]["minMember"] = 1
    cluster.kubectl(*apply, input=json.dumps(applied))
    assert cluster.get("pg", "mpijob")["spec"] == written
    overwritten = {"status": {"phase": "Pending"}}
    eventually(lambda: cluster.replace(cluster.get("pg", "mpijob") | overwritten))
    eventually(lambda: phase(cluster, "mpijob"), "Running")

    # A Go client's update drops the fields that it does not know. We put them back once for each
    # spec, since mpi-operator answers every write with another update.
    def started_with():
        return cluster.get("pg", "mpijob")["status"].get("startedMinMember")

    def update(**spec):
        cluster.patch("pg", "mpijob", {"spec": spec, "status": {"startedMinMember": None}})

    eventually(lambda: cluster.get("pg", "mpijob")["status"]["running"], 3)
    for minimum in (4, 5):
        eventually(started_with, 3)
        update(minMember=minimum)
    eventually(started_with, 3)
    update()
    consistently(started_with, None, seconds=0.5)


def test_spark_drivers_cannot_take_the_room_of_executors_to_come(cluster, operator):
    cluster.add_nodes(1, gpus=8)
    cluster.add_queue("spark", capability={GPU: 4})
    cluster.create(group("spark-a-pg", 1, 4, queue="spark"), member("a-driver", "spark-a-pg"))
    eventually(cluster.running, {"a-driver"})

    cluster.create(group("spark-b-pg", 1, 4, queue="spark"), member("b-driver", "spark-b-pg"))
    # Spark's own client sets no minimum at all.
    cluster.create(pod_group("app-podgroup", 0) | {"spec": {}}, member("native", "app-podgroup"))
    eventually(cluster.running, {"a-driver", "native"})
    executors = {f"a-exec-{n}" for n in range(3)}
    cluster.create(member(name, "spark-a-pg") for name in executors)
    eventually(cluster.running, {"a-driver", "native", *executors})

    cluster.finish("a-driver", *executors)
    eventually(cluster.running, {"b-driver", "native"})


def test_leader_worker_set_makes_its_leader_before_its_group(cluster, operator):
    cluster.add_nodes(1, gpus=2)
    leader = cluster.create(member("leader", "lws-0-rev"))
    consistently(lambda: (cluster.bound(), cluster.names("pg")), ({}, set()))

    cluster.create(owned_by(leader, group("lws-0-rev", 2, 2)), member("worker", "lws-0-rev"))

    eventually(cluster.running, {"leader", "worker"})
    assert cluster.names("pg") == {"lws-0-rev"}


def test_built_in_workloads_get_groups_from_their_annotations(cluster, operator):
    cluster.add_nodes(1, gpus=1)
    cluster.add_queue("web")

    def workload(api_version, kind, **spec):
        name = kind.lower()
        template = member(name, labels={"app": name}, annotations={QUEUE: "web"})
        template = {"metadata": template["metadata"], "spec": template["spec"]}
        if kind != "Job":
            template["spec"]["restartPolicy"] = "Always"
            spec["selector"] = {"matchLabels": {"app": name}}
        metadata = {"name": name, "annotations": {MIN_MEMBER: "2"}}
        typed = {"apiVersion": api_version, "kind": kind}
        return typed | {"metadata": metadata, "spec": {"template": template, **spec}}

    cluster.create(
        workload("batch/v1", "Job", parallelism=2),
        workload("apps/v1", "Deployment", replicas=2),
        workload("apps/v1", "StatefulSet", replicas=2, podManagementPolicy="Parallel"),
    )

    def groups():
        specs = (g["spec"] for g in cluster.list("pg"))
        return [(s["minMember"], s["queue"], s["minResources"][GPU]) for s in specs]

    eventually(groups, [(2, "web", "2")] * 3)
    consistently(cluster.bound, {})
    cluster.add_nodes(1, gpus=5)
    eventually(lambda: len(cluster.running()), 6)
    for found in cluster.pods().values():
        owner = found["metadata"]["ownerReferences"][0]["uid"]
        eventually(lambda owner=owner: len(cluster.pods(f"podgroup-{owner}")), 2)


def gang_of_two(api_version, kind, **spec):
    template = member("app", labels={"app": "app"})
    template = {"metadata": template["metadata"], "spec": template["spec"]}
    if kind != "Job":
        template["spec"]["restartPolicy"] = "Always"
        spec["selector"] = {"matchLabels": {"app": "app"}}
    metadata = {"name": "app", "annotations": {MIN_MEMBER: "2"}}
    typed = {"apiVersion": api_version, "kind": kind}
    return typed | {"metadata": metadata, "spec": {"template": template, **spec}}


def test_the_rollout_of_a_deployment_that_is_a_gang_ends(cluster, operator):
    cluster.add_nodes(1, gpus=3)
    cluster.create(gang_of_two("apps/v1", "Deployment", replicas=2))
    eventually(lambda: len(cluster.running()), 2)
    old = cluster.running()

    cluster.kubectl("set", "env", "deployment/app", "REVISION=2")

    eventually(lambda: (len(cluster.running()), old & cluster.running()), (2, set()))


def test_the_group_of_a_batch_job_that_failed_without_starting_is_completed(cluster, operator):
    cluster.add_nodes(1, gpus=1)
    job = cluster.create(gang_of_two("batch/v1", "Job", parallelism=2))
    name = f"podgroup-{job['metadata']['uid']}"
    eventually(lambda: cluster.names("pg"), {name})

    cluster.kubectl("patch", "job.batch", "app", "-p", '{"spec": {"activeDeadlineSeconds": 1}}')

    eventually(lambda: phase(cluster, name), "Completed")


def test_a_deleted_pods_success_still_counts_after_a_restart(cluster, operator):
    cluster.add_nodes(1, gpus=2)
    cluster.create(group("pair", 2, 2), member("done", "pair"), member("lost", "pair"))
    eventually(cluster.running, {"done", "lost"})
    cluster.finish("done")
    eventually(lambda: cluster.get("pg", "pair")["status"].get("succeeded"), 1)
    for name in ("done", "lost"):
        cluster.delete("pod", name)

    operator.restart()
    cluster.create(member("replacement", "pair"))

    eventually(cluster.running, {"replacement"})


def test_the_completed_group_of_an_argo_workflow_takes_its_next_step(cluster, operator):
    cluster.add_nodes(1, gpus=1)
    workflow = cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "wf"}})
    name = f"podgroup-{workflow['metadata']['uid']}"
    cluster.create(owned_by(workflow, member("step-1", command="true")))
    eventually(lambda: phase(cluster, name), "Completed")

    cluster.create(owned_by(workflow, member("step-2")))

    eventually(cluster.running, {"step-2"})
    eventually(lambda: phase(cluster, name), "Running")


@pytest.fixture
def coscheduling_crd(cluster):
    names = {"kind": "PodGroup", "plural": "podgroups"}
    version = {"name": "v1alpha1", "served": True, "storage": True, "subresources": {"status": {}}}
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"podgroups.{COSCHEDULING}",
            "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
        },
        "spec": {
            "group": COSCHEDULING,
            "scope": "Namespaced",
            "names": names,
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }
    cluster.sandbox.install_crds([definition])
    yield f"podgroups.{COSCHEDULING}"
    cluster.delete("crd", f"podgroups.{COSCHEDULING}", wait=True)
    cluster.api.discover()


def test_a_scheduler_plugins_group_is_a_gang(cluster, coscheduling_crd, operator):
    operator.restart()  # It would find the new CRD by itself, but only after half a minute.
    cluster.add_nodes(1, gpus=1)
    cluster.create(
        {
            "apiVersion": f"{COSCHEDULING}/v1alpha1",
            "kind": "PodGroup",
            "metadata": {"name": "mpijob"},
            "spec": {"minMember": 2, "scheduleTimeoutSeconds": 60},
        },
        [pod(name, gpus=1, labels={f"{COSCHEDULING}/pod-group": "mpijob"}) for name in "ab"],
    )
    eventually(lambda: cluster.condition("pod", "a", "PodScheduled")["status"], "False")
    consistently(cluster.bound, {})

    cluster.add_nodes(1, gpus=1)
    eventually(cluster.running, {"a", "b"})
    eventually(lambda: cluster.get(coscheduling_crd, "mpijob")["status"]["phase"], "Running")
    cluster.finish("a", "b")
    eventually(lambda: cluster.get(coscheduling_crd, "mpijob")["status"]["phase"], "Finished")
    assert cluster.names("podgroups.scheduling.volcano.sh") == set()
