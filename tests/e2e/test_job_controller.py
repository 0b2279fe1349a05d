# ruff: noqa: F811
import json
import sys
from pathlib import Path

import yaml

from tests.e2e.harness import GPU, STOP_SECONDS, consistently, eventually, pod, pod_group
from tests.e2e.harness.shared_operator import operator, shared_operator  # noqa: F401
from tests.job_manifests import job, on, partitions, requests, task

EXAMPLES = sorted((Path(__file__).parents[2] / "examples" / "jobs").glob("*.yaml"))
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def status(cluster, name="train"):
    return cluster.get("vcjob", name)["status"]


def reaches(cluster, phase, name="train", *, retries=0):
    def state():
        seen = status(cluster, name)
        return seen["state"]["phase"], seen["retryCount"]

    eventually(state, (phase, retries))


def waits_because(cluster, name, reason, text):
    def explained():
        state = status(cluster, name)["state"]
        assert (state["phase"], state["reason"]) == ("Pending", reason), state
        assert text in state["message"], state
        return cluster.events(name, reason)

    eventually(explained)


def uids(cluster):
    return {name: pod["metadata"]["uid"] for name, pod in cluster.pods().items()}


def test_a_job_written_for_volcano_runs_as_a_gang_although_it_requests_nothing(cluster, operator):
    cluster.add_nodes(1, pods=2)
    cluster.create("""
        apiVersion: batch.volcano.sh/v1alpha1
        kind: Job
        metadata:
          name: llm-training
        spec:
          schedulerName: volcano
          minAvailable: 3
          tasks:
            - replicas: 3
              name: worker
              template:
                spec:
                  containers:
                    - name: pytorch
                      image: pytorch/pytorch
    """)
    waits_because(cluster, "llm-training", "PodGroupPending", "pods")
    assert cluster.bound() == {}

    cluster.add_nodes(1, pods=2)

    reaches(cluster, "Running", "llm-training")
    assert cluster.running() == {f"llm-training-worker-{n}" for n in range(3)}


def test_every_example_finishes(cluster, operator):
    cluster.add_nodes(2, resources={"huawei.com/Ascend910": 8})
    cluster.kubectl("apply", "-f", EXAMPLES[0].parent)
    jobs = cluster.list("vcjob")
    assert len(jobs) + len(cluster.list("jobs.batch")) == len(EXAMPLES) == 6

    for manifest in jobs:
        name, tasks = manifest["metadata"]["name"], manifest["spec"]["tasks"]
        size = sum(t["replicas"] for t in tasks)
        eventually(lambda name=name: status(cluster, name)["running"], size)
        # Servers never exit. Where one task's end completes the Job, only that task ends.
        deciding = [t for t in tasks if on("TaskCompleted", "CompleteJob") in t.get("policies", ())]
        for t in deciding or tasks:
            cluster.finish(*(f"{name}-{t['name']}-{n}" for n in range(t["replicas"])))

    for manifest in jobs:
        reaches(cluster, "Completed", manifest["metadata"]["name"])
    eventually(lambda: cluster.condition("jobs.batch", "batch-job-gang", "Complete"))
    eventually(lambda: cluster.names("service") | cluster.names("secret"), set())
    eventually(lambda: set(cluster.phases().values()), {"Succeeded"})


def test_scaling_and_a_partial_restart_keep_the_ssh_keys_and_the_other_pods(cluster, operator):
    cluster.add_nodes()
    master, split = task("master", 2), task("split", 4, partitionPolicy=partitions(2, 2))
    policies = [{"exitCode": 3, "action": "RestartPartition"}, on("PodEvicted", "TerminateJob")]
    cluster.create(job(master, split, plugins={"mpi": []}, policies=policies))
    reaches(cluster, "Running")
    secret, before = cluster.get("secret", "train-ssh"), uids(cluster)

    cluster.finish("train-split-3", exit_code=3)
    reaches(cluster, "Running", retries=1)
    changed = {name for name, uid in uids(cluster).items() if before[name] != uid}
    assert changed == {"train-split-2", "train-split-3"}

    for replicas in (1, 3):
        change = {"op": "replace", "path": "/spec/tasks/0/replicas", "value": replicas}
        cluster.patch("vcjob", "train", [change])
        eventually(lambda: len(cluster.running()), 4 + replicas)
        eventually(lambda: cluster.list("pg")[0]["spec"]["minMember"], 4 + replicas)
        eventually(lambda: cluster.get("cm", "train-svc")["data"]["VC_MASTER_NUM"], str(replicas))
    reaches(cluster, "Running", retries=1)
    assert cluster.get("secret", "train-ssh") == secret


def test_each_partition_stays_in_one_rack_also_after_its_restart(cluster, operator):
    racks = {}
    for rack in ("a", "b"):
        racks |= dict.fromkeys(cluster.add_nodes(3, gpus=1, labels={"rack": rack}), rack)
        members = [{"type": "Node", "selector": {"labelMatch": {"matchLabels": {"rack": rack}}}}]
        typed = {"apiVersion": "topology.volcano.sh/v1alpha1", "kind": "HyperNode"}
        cluster.create(
            typed | {"metadata": {"name": rack}, "spec": {"tier": 1, "members": members}}
        )
    policy = partitions(2, 2, networkTopology={"mode": "hard", "highestTierAllowed": 1})
    split = task("w", 4, container={"resources": {"limits": {GPU: 1}}}, partitionPolicy=policy)
    cluster.create(job(split, policies=[on("PodFailed", "RestartPartition")]))

    def layout():
        return "".join(racks[node] for _, node in sorted(cluster.bound().items()))

    reaches(cluster, "Running")
    assert layout() in ("aabb", "bbaa")
    cluster.finish("train-w-0", exit_code=1)
    reaches(cluster, "Running", retries=1)
    assert layout() in ("aabb", "bbaa")


def test_a_closed_queue_lets_its_jobs_run_on_and_holds_new_ones_back(cluster, operator):
    cluster.add_nodes()
    cluster.add_queue("team")
    cluster.create(job(name="early", queue="team"))
    reaches(cluster, "Running", "early")

    cluster.cli("queue", "close", "team")
    eventually(lambda: cluster.get("queue", "team")["status"]["state"], "Closing")
    cluster.create(job(name="late", queue="team"))
    waits_because(cluster, "late", "PodGroupPending", "queue/team")
    assert (cluster.running(), len(cluster.names("pg"))) == ({"early-worker-0"}, 1)

    cluster.cli("queue", "open", "team")
    reaches(cluster, "Running", "late")


def test_a_running_job_of_volcano_is_taken_over_without_a_restart(cluster, operator):
    (node,) = cluster.add_nodes()
    operator.kill()
    worker = task("w", 2, minAvailable=2, maxRetry=3)
    worker["template"]["metadata"] = {"creationTimestamp": None}
    spec = {"schedulerName": "volcano", "minAvailable": 2, "plugins": {"ssh": []}}
    created = cluster.create(job(worker, policies=[on("*", "RestartJob")], **spec))
    group = f"train-{created['metadata']['uid']}"
    owner = {key: created[key] for key in ("apiVersion", "kind")}
    owner |= {"name": "train", "uid": created["metadata"]["uid"], "controller": True}
    keys = dict.fromkeys(("id_rsa", "id_rsa.pub", "authorized_keys", "config"), "a2V5")
    left = [
        pod_group(group, 2) | {"status": {"phase": "Running", "running": 2}},
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "train-ssh"}, "data": keys},
    ]
    for n, version in enumerate("21"):
        notes = {"volcano.sh/task-spec": "w", "volcano.sh/job-version": version}
        options = {"group": group, "scheduler": "volcano", "nodeName": node}
        left.append(pod(f"train-w-{n}", annotations=notes, **options))
    cluster.create(m | {"metadata": m["metadata"] | {"ownerReferences": [owner]}} for m in left)
    state = {"phase": "Running", "lastTransitionTime": "2026-01-02T03:04:05Z"}
    stored = {"state": state, "running": 2, "version": 2, "retryCount": 1}
    stored |= {"runningDuration": "4.5s", "controlledResources": {"plugin-ssh": "ssh"}}
    cluster.patch("vcjob", "train", {"status": stored}, subresource="status")
    eventually(lambda: len(cluster.running()), 2)
    before = uids(cluster), cluster.get("pg", group)["metadata"]["uid"]

    operator.start()

    eventually(lambda: status(cluster)["ledger"]["pods"])
    eventually(lambda: cluster.get("pg", group)["spec"]["minTaskMember"], {"w": 2})
    assert (uids(cluster), cluster.get("pg", group)["metadata"]["uid"]) == before
    assert status(cluster)["state"].items() >= state.items()
    assert cluster.get("secret", "train-ssh")["data"] == keys
    cluster.delete("pod", "train-w-0")
    reaches(cluster, "Running", retries=2)


def test_a_job_that_cannot_start_says_why_and_starts_when_it_can(cluster, operator):
    cluster.add_nodes()
    cluster.create(
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "taken-ssh"}},
        job(name="taken", plugins={"ssh": []}),
        job(task(pod={"serviceAccountName": "later"}), name="refused"),
        job(name="homeless", queue="later"),
        job(name="diskless", volumes=[{"mountPath": "/d", "volumeClaimName": "later"}]),
        job(task(container=requests(cpu=65)), name="huge"),
    )
    waits_because(cluster, "taken", "PluginError", "Secret taken-ssh belongs to someone else")
    waits_because(cluster, "refused", "FailedCreate", 'serviceaccount "later" not found')
    waits_because(cluster, "homeless", "PodGroupPending", "later")
    waits_because(cluster, "diskless", "PVCError", "later is missing")
    waits_because(cluster, "huge", "PodGroupPending", "cpu")

    cluster.delete("secret", "taken-ssh")
    cluster.add_queue("later")
    later = {"apiVersion": "v1", "metadata": {"name": "later"}}
    cluster.create(later | {"kind": "ServiceAccount"})
    cluster.create(later | {"kind": "PersistentVolumeClaim", "spec": CLAIM})

    for name in ("taken", "refused", "homeless"):
        reaches(cluster, "Running", name)
        assert status(cluster, name)["state"]["message"] == ""
    eventually(lambda: cluster.find("pod", "diskless-worker-0"))


def test_a_timeout_stops_a_job_and_its_ttl_deletes_all_that_it_owns(cluster, operator):
    cluster.add_nodes()
    cluster.create(
        job(
            task(pod={"nodeSelector": {"no": "such-node"}}),
            policies=[on("PodPending", "TerminateJob", timeout="1s")],
            volumes=[{"mountPath": "/data", "volumeClaim": CLAIM}],
            ttlSecondsAfterFinished=1,
        )
    )

    (event,) = eventually(lambda: cluster.events("train", "ExecuteAction"))

    assert event["message"] == "TerminateJob on PodPending of pod train-worker-0"
    eventually(lambda: [cluster.names(kind) for kind in ("vcjob", "pg", "pvc")], [set()] * 3)


def test_a_new_job_is_not_touched_by_the_pods_of_its_deleted_namesake(cluster, operator):
    cluster.add_nodes()
    slow = task(replicas=3, annotations={STOP_SECONDS: "infinity"})
    manifest = job(slow, policies=[on("PodEvicted", "TerminateJob")], plugins={"svc": []})
    cluster.create(manifest)
    reaches(cluster, "Running")
    old = uids(cluster)

    cluster.delete("vcjob", "train")
    uid = cluster.create(manifest)["metadata"]["uid"]
    waits_because(cluster, "train", "FailedCreate", "an earlier Job")
    cluster.release("train-worker-1")
    eventually(lambda: uids(cluster)["train-worker-1"] != old["train-worker-1"])
    cluster.release("train-worker-0", "train-worker-2")

    reaches(cluster, "Running")
    assert cluster.running(f"train-{uid}") == old.keys()
    assert cluster.get("service", "train")["metadata"]["ownerReferences"][0]["uid"] == uid


def test_policies_answer_what_happened_while_the_operator_was_down(cluster, operator):
    cluster.add_nodes()
    events = {"failed": "PodFailed", "evicted": "PodEvicted"}
    for name, event in events.items():
        cluster.create(job(name=name, policies=[on(event, "RestartJob")], maxRetry=3))
        reaches(cluster, "Running", name)

    operator.kill()
    cluster.finish("failed-worker-0", exit_code=1)
    cluster.delete("pod", "evicted-worker-0")
    eventually(cluster.phases, {"failed-worker-0": "Failed"})
    operator.start()

    for name in events:
        reaches(cluster, "Running", name, retries=1)

    def statuses():
        """Without the attempts, which the scheduler adds a few seconds later."""
        return [each["status"] | {"attempts": None} for each in cluster.list("vcjob")]

    consistently(statuses, statuses())


def test_commands_restart_terminate_and_complete_and_strays_are_dropped(cluster, operator):
    def command(action, name, uid):
        target = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job"}
        return {
            "apiVersion": "bus.volcano.sh/v1alpha1",
            "kind": "Command",
            "metadata": {"generateName": "order-"},
            "action": action,
            "target": target | {"name": name, "uid": uid},
        }

    cluster.add_nodes()
    outcomes = {"RestartJob": "Running", "TerminateJob": "Terminated", "CompleteJob": "Completed"}
    for action in outcomes:
        name = action.lower()
        uid = cluster.create(job(name=name))["metadata"]["uid"]
        cluster.create(
            command("AbortJob", name, "an-earlier-uid"),
            *(command("AbortJob", odd, uid) for odd in ("no/such job", "..", f"{name}?")),
            command("Explode", name, uid),
            command(action, name, uid),
        )

    for action, phase in outcomes.items():
        reaches(cluster, phase, action.lower(), retries=int(action == "RestartJob"))
    eventually(lambda: cluster.names("commands"), set())


def test_the_job_commands_list_describe_suspend_resume_and_delete(cluster, operator, monkeypatch):
    cluster.add_nodes()
    elsewhere = cluster.add_namespace()
    cluster.create(job(task(replicas=2)), job(name="1e5", metadata={"namespace": elsewhere}))
    reaches(cluster, "Running")

    header, row = map(str.split, cluster.cli("job", "list").stdout.splitlines())
    shown = dict(zip(header, row, strict=True))
    assert (shown["NAME"], shown["PHASE"], shown["RUNNING"]) == ("train", "Running", "2")
    everywhere = json.loads(cluster.cli("job", "list", "-A", "-o", "json").stdout)["items"]
    assert {item["metadata"]["name"] for item in everywhere} == {"train", "1e5"}
    other = cluster.cli("job", "describe", "1e5", "-n", elsewhere, "-o", "yaml").stdout
    assert yaml.safe_load(other)["metadata"]["namespace"] == elsewhere
    refused = cluster.cli("job", "resume", "train", check=False)
    assert refused.returncode == 1
    assert refused.stderr == "Error: cannot resume job train: it is Running\n"
    assert "'nope' not found" in cluster.cli("job", "delete", "train", "nope", check=False).stderr

    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    cluster.kubectl("volcano", "job", "suspend", "train")
    reaches(cluster, "Aborted")
    assert cluster.pods() == {}
    eventually(lambda: cluster.events("train", "CommandIssued"))  # The next would replace it.
    assert cluster.cli("job", "resume", "train", "train").stdout == "job train asked to resume\n"
    reaches(cluster, "Running")
    eventually(lambda: len(cluster.events("train", "CommandIssued")), 2)
    described = cluster.cli("job", "describe", "train").stdout
    for part in ("2 of 2 pods", "train-worker-1   Running   node-0", "AbortJob: now Aborting"):
        assert part in described

    cluster.cli("job", "delete", "train")
    eventually(cluster.pods, {})


def test_a_resumed_job_gives_its_group_the_annotations_that_it_has_now(cluster, operator):
    cluster.add_nodes()
    cluster.create(job())
    reaches(cluster, "Running")
    cluster.cli("job", "suspend", "train")
    reaches(cluster, "Aborted")

    cluster.kubectl("annotate", "vcjob", "train", "volcano.sh/restartable=true")
    cluster.cli("job", "resume", "train")
    reaches(cluster, "Running")

    uid = cluster.get("vcjob", "train")["metadata"]["uid"]
    annotations = cluster.get("pg", f"train-{uid}")["metadata"].get("annotations", {})
    assert annotations.get("volcano.sh/restartable") == "true"
