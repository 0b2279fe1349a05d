import copy

import pytest

from tests.e2e.harness import ApiError, consistently, eventually
from tests.job_manifests import job, on, partitions, requests, task

CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def volumes(*entries):
    return job(volumes=[{"mountPath": "/data", **entry} for entry in entries])


SCHEMA_REFUSES = [
    (job(name="j" * 64), "no more than 63 characters"),
    (job(tasks=[]), "at least 1 items"),
    (job(task("Worker")), "spec.tasks[0].name"),
    (job(task(replicas=-1)), "spec.tasks[0].replicas"),
    (job(task("a", 2**31 - 1), task("b", 2**31 - 1)), "at most 100,000 replicas"),
    (job(minAvailable=2), "must not exceed the total of replicas"),
    (job(minSuccess=0), "spec.minSuccess"),
    (job(runningEstimate="2 days"), "spec.runningEstimate"),
    (job(task(minAvailable=2)), "must not exceed its replicas"),
    (job(task("w", 3, partitionPolicy=partitions(2, 2))), "totalPartitions * partitionSize"),
    (job(task("w", 4, partitionPolicy=partitions(2, 2, minPartitions=3))), "must not exceed"),
    (
        job(task("w", 4, minAvailable=3, partitionPolicy=partitions(2, 2, minPartitions=1))),
        "minPartitions * partitionSize",
    ),
    (job(policies=[{"action": "AbortJob"}]), "either events or an exitCode"),
    (job(policies=[on("PodFailed", "AbortJob", exitCode=1)]), "either events or an exitCode"),
    (job(policies=[{"action": "AbortJob", "exitCode": 0}]), "0 is not a valid exitCode"),
    (job(policies=[on("OutOfSync", "AbortJob")]), "Unsupported value"),
    (job(policies=[on("PodFailed", "SyncJob")]), "Unsupported value"),
    (volumes({}), "either volumeClaimName or volumeClaim"),
    (volumes({"volumeClaimName": "a", "volumeClaim": CLAIM}), "either volumeClaimName or"),
    (volumes({"volumeClaimName": "a", "mountPath": "/a:b"}), "mountPath"),
]
WE_REFUSE = [
    (job(task(), task()), "duplicated task name worker"),
    (job(task("default1"), task("")), "duplicated task name default1"),
    (job(task("w" * 60)), "no more than 63 characters"),
    (job(policies=[on("PodFailed", "AbortJob")] * 2), "duplicate event PodFailed"),
    (job(task(policies=[{"exitCode": 3, "action": "AbortJob"}] * 2)), "duplicate exitCode 3"),
    (job(policies=[on("*", "AbortJob"), on("Unknown", "AbortJob")]), "* excludes"),
    (volumes({"volumeClaimName": "a"}, {"volumeClaimName": "b"}), "duplicated mountPath /data"),
    (job(task(dependsOn={"name": ["workr"]})), "did you mean 'worker'"),
    (job(task("a", dependsOn={"name": ["b"]}), task("b", dependsOn={"name": ["a"]})), "cycle"),
    (job(task(topologyPolicy="restricted", container=requests(cpu="500m"))), "whole CPUs"),
    (job(plugins={"pytorh": []}), "did you mean 'pytorch'"),
    (job(plugins={"pytorch": ["--port"]}), "--port needs a value"),
    (job(plugins={"ray": ["--clientPort=x"]}), "plugin ray: --clientPort=x"),
    (job(plugins={"ssh": ["--ssh-public-key=k"]}), "give both"),
    (job(plugins={"mpi": []}), "names no task 'master'"),
    (job(name="7up", plugins={"svc": []}), "must start with a letter"),
    (job(task(replicas=10**5), plugins={"tensorflow": []}), "do not fit in 1 MiB"),
    (job(task(replicas=10**5), plugins={"svc": []}), "do not fit in 1 MiB"),
    (job(task(template={})), "template: spec: is required"),
    (job(task(container={"env": "A=1"})), "template: spec.containers.0.env"),
    (job(task(container=requests(cpu="lots"))), "'lots' is not a quantity"),
    (job(task(container={"image": ""})), "containers[0].image: Required value"),
    (job(task(container={"resouces": {}})), 'unknown field "template.spec.containers[0].resouces"'),
    (job(task(container={"volumeMounts": [{"name": "v", "mountPath": "/v"}]})), 'Not found: "v"'),
]


def refusal(write, *arguments, **options):
    with pytest.raises(ApiError) as refused:
        write(*arguments, **options)
    return str(refused.value)


def test_the_schema_defaults_and_refuses_while_the_operator_is_down(cluster):
    for manifest, cause in SCHEMA_REFUSES:
        assert cause in refusal(cluster.create, manifest)

    created = cluster.create(job(plugins={"svc": None}))

    spec = created["spec"]
    assert (spec["schedulerName"], spec["queue"], spec["maxRetry"]) == ("volcano-py", "default", 3)
    assert spec["plugins"] == {"svc": []}
    assert created["status"] == {"state": {"phase": "Pending"}}
    cluster.patch("vcjob", "train", {"spec": {"queue": "while-it-waits"}})
    running = {"status": {"state": {"phase": "Running"}}}
    cluster.patch("vcjob", "train", running, subresource="status")
    for change, cause in [
        ({"queue": "other"}, "queue cannot change"),
        ({"tasks": [task("a"), task("b")]}, "tasks cannot be added or removed"),
    ]:
        assert cause in refusal(cluster.patch, "vcjob", "train", {"spec": change})


def test_an_invalid_job_that_got_in_says_why_and_creates_nothing(cluster, start_operator):
    start_operator(roles="controllers")
    causes = {}
    for number, (manifest, cause) in enumerate(WE_REFUSE):
        name = f"{manifest['metadata']['name']}{number}"
        cluster.create(manifest | {"metadata": {"name": name}})
        causes[name] = cause

    def explained(name):
        state = cluster.get("vcjob", name)["status"]["state"]
        assert (state["phase"], state["reason"]) == ("Pending", "InvalidSpec")
        assert causes[name] in state["message"], state["message"]
        return causes[name] in cluster.events(name, "InvalidSpec")[0]["message"]

    for name in causes:
        eventually(lambda name=name: explained(name))
    for kind in ("pg", "pod", "service", "secret", "pvc"):
        assert cluster.names(kind) == set()


def test_the_webhook_refuses_the_same_jobs_and_most_updates(cluster, start_operator):
    start_operator(roles="controllers", webhook=["vcjob"])
    eventually(lambda: cluster.find("queue", "default"))
    bad_queues = [(job(queue="nope"), "queue/nope"), (job(queue="root"), "only leaves take work")]
    for manifest, cause in WE_REFUSE + bad_queues:
        assert cause in refusal(cluster.create, manifest)

    manifest = job(
        task(container=requests(cpu=0.5)),
        policies=[on("PodFailed", "AbortJob", timeout="10m")],
        volumes=[{"mountPath": "/data", "volumeClaim": CLAIM}],
    )
    cluster.create(manifest)
    eventually(lambda: cluster.get("vcjob", "train")["spec"]["volumes"][0]["volumeClaimName"])

    # A Go client scales the Job, and respells all else on the way.
    spec = copy.deepcopy(manifest["spec"])
    spec["policies"][0]["timeout"] = "10m0s"
    spec["tasks"] = [task(replicas=2, container=requests(cpu="500m"))]
    spec["tasks"][0]["template"]["metadata"] = {}
    cluster.patch("vcjob", "train", {"spec": spec})

    spec["tasks"][0]["template"]["spec"]["containers"][0]["image"] = "other"
    assert "spec.tasks cannot change" in refusal(cluster.patch, "vcjob", "train", {"spec": spec})
    consistently(lambda: len(cluster.names("pvc")), 1, seconds=0.3)


def test_other_pods_come_and_go_while_the_operator_and_its_webhook_are_dead(
    cluster, start_operator
):
    operator = start_operator(webhook=["vcjob"])
    cluster.add_pod("earlier", scheduler="default-scheduler")
    operator.kill()

    assert "failed calling webhook" in refusal(cluster.create, job())
    cluster.add_pod("later", scheduler="default-scheduler")
    cluster.delete("pod", "earlier")
    cluster.delete("pod", "later")

    assert cluster.pods() == {}
