"""Usage, history and time limits, with the real API server and the chart's permissions."""

import json
import time
from datetime import datetime

import pytest

from tests.e2e.harness import GPU, RUN_SECONDS, ApiError, eventually
from tests.e2e.harness.chart import render
from tests.e2e.test_access import add_policy, allow, user  # noqa: F401
from tests.job_manifests import job, on, task
from volcano_py.api import keys
from volcano_py.api.usage_record import (
    LEDGER,
    MONTH_LABEL,
    ROLE_LABEL,
    STATEMENT,
    USAGE_RECORD,
    WRITER_LABEL,
)

PREEMPTING = "actions: enqueue, allocate, preempt\ntiers: [plugins: [name: priority, name: gang]]"
H100 = {"nvidia.com/gpu.product": "H100"}


def gpu_task(gpus, **options):
    return task(container={"resources": {"limits": {GPU: gpus}}}, **options)


def attempts(cluster, kind, name):
    return cluster.get(kind, name)["status"]["attempts"]


def record(name, month, role=LEDGER, **spec):
    labels = {ROLE_LABEL: role, MONTH_LABEL: month, WRITER_LABEL: "default"}
    typed = {"apiVersion": USAGE_RECORD.api_version, "kind": USAGE_RECORD.name}
    return typed | {"metadata": {"name": name, "labels": labels}, "spec": {"version": 1} | spec}


def test_a_jobs_history_outlives_its_group_and_a_time_limit_ends_it_for_good(
    cluster, start_operator
):
    operator = start_operator(config=PREEMPTING)
    (node,) = cluster.add_nodes(1, gpus=8)
    cluster.add_priority_class("high", 9)
    cluster.create(job(gpu_task(8), name="low", policies=[on("PodEvicted", "RestartJob")]))
    eventually(lambda: attempts(cluster, "vcjob", "low")[0]["nodes"], [node])
    (group,) = cluster.names("podgroup")
    eventually(lambda: len(attempts(cluster, "podgroup", group)), 1)

    limited = {"annotations": {keys.MAX_RUN_TIME: "2s"}}
    policies = [on("*", "RestartJob")]
    cluster.create(
        job(
            gpu_task(8),
            name="urgent",
            metadata=limited,
            policies=policies,
            priorityClassName="high",
        )
    )
    eventually(lambda: cluster.get("vcjob", "urgent")["status"]["state"]["phase"], "Terminated")
    status = cluster.get("vcjob", "urgent")["status"]
    assert (status["state"]["reason"], status["retryCount"]) == ("TimeLimit", 0)
    eventually(lambda: [a["reason"] for a in attempts(cluster, "vcjob", "urgent")], ["TimeLimit"])
    eventually(
        lambda: [a.get("reason") for a in attempts(cluster, "vcjob", "low")], ["Evicted", None]
    )
    described = cluster.cli("job", "describe", "low").stdout
    assert f"Evicted by preempt for {cluster.namespace}/urgent: " in described

    logged = [json.loads(line) for line in operator.log.splitlines() if '"attempt"' in line]
    assert [(each["attempt"]["name"], each["attempt"]["reason"]) for each in logged] == [
        ("low", "Evicted"),
        ("urgent", "TimeLimit"),
    ]


def test_hours_survive_a_kill_and_the_deletion_of_all_that_used_them(cluster, start_operator):
    old, later = record("old", "2020-01"), record("later", "2020-01", version=2)
    cluster.create(old, later)
    operator, lab = start_operator(), cluster.add_namespace()
    cluster.add_nodes(1, gpus=8, labels=H100)
    cluster.add_queue("vision", budgets=[{"acceleratorHours": 0.001, "period": "month"}])
    cluster.add_gang("a", 1, gpus=8, queue="vision", namespace=lab, annotations={RUN_SECONDS: "3"})
    eventually(lambda: cluster.bound(namespace=lab))
    operator.kill()
    eventually(lambda: cluster.get("pod", "a-0", lab)["status"]["phase"], "Succeeded")
    operator.start()

    status = cluster.get("pod", "a-0", lab)["status"]
    bound = cluster.condition("pod", "a-0", "PodScheduled", lab)["lastTransitionTime"]
    ended = status["containerStatuses"][0]["state"]["terminated"]["finishedAt"]
    seconds = (datetime.fromisoformat(ended) - datetime.fromisoformat(bound)).total_seconds()
    hours = pytest.approx(8 * seconds / 3600, abs=1e-6)

    def stated():
        (statement,) = cluster.list("usagerecord", namespace=lab)
        return sum(entry["acceleratorHours"] for entry in statement["spec"]["entries"])

    eventually(lambda: cluster.list("usagerecord", namespace=lab))
    eventually(stated, hours)
    eventually(lambda: cluster.get("queue", "vision")["status"]["budgets"][0]["state"], "Spent")
    eventually(lambda: cluster.events("vision", "BudgetSpent", "default"))
    assert operator.metric("volcano_usage_accelerator_seconds_total") / 3600 == hours
    eventually(lambda: cluster.names("usagerecord") & {"old", "later"}, {"later"})
    assert "later has version 2" in operator.log

    cluster.kubectl("delete", "pods,podgroups,usagerecords", "--all", "-n", lab)
    cluster.delete("namespace", lab)
    cluster.delete("queue", "vision")
    shown = cluster.cli("usage", "-A", "--since=2020-01", "--by=queue,model", "-o", "json")
    (item,) = json.loads(shown.stdout)["items"]
    assert (item["queue"], item["model"], item["acceleratorHours"]) == ("vision", "H100", hours)
    assert "later has version 2" in shown.stderr


def test_pods_that_are_deleted_while_no_scheduler_runs_are_billed(cluster, start_operator):
    operator = start_operator()
    cluster.add_nodes(2, gpus=8, labels=H100)
    cluster.add_queue("vision")
    for name in ("ends", "deleted"):
        cluster.add_gang(name, 1, gpus=8, queue="vision")
    eventually(lambda: len(cluster.bound()), 2)

    def pages():
        return cluster.list("usagerecord", f"{ROLE_LABEL}={LEDGER}")

    eventually(pages)
    operator.kill()
    starts = [
        cluster.condition("pod", name, "PodScheduled")["lastTransitionTime"]
        for name in ("ends-0", "deleted-0")
    ]
    ends = []
    for name, status in (("ends-0", {"phase": "Succeeded"}), ("deleted-0", {})):
        cluster.patch("pod", name, {"status": status}, subresource="status")
        ends.append(time.time())
        cluster.kubectl("delete", "pod", name, "--force")
    operator.start()

    seconds = sum(ends) - sum(datetime.fromisoformat(start).timestamp() for start in starts)

    def billed_seconds():
        entries = [entry for page in pages() for entry in page["spec"]["entries"]]
        assert {(entry["queue"], entry["model"]) for entry in entries} == {("vision", "H100")}
        return sum(entry["acceleratorHours"] for entry in entries) * 3600 / 8

    # Times are whole seconds, and the last write was at least 3 s behind for each pod.
    eventually(billed_seconds, pytest.approx(seconds, abs=2.5))


def test_a_tenant_sees_its_own_statements_and_cannot_change_them(cluster, user):  # noqa: F811
    entry = {"day": "2026-03-01", "namespace": cluster.namespace, "queue": "007"}
    cluster.create(record("mine", "2026-03", STATEMENT, entries=[entry | {"acceleratorHours": 2}]))
    allow(cluster, "get,list,create,patch,delete", "usagerecord", namespace=cluster.namespace)
    as_tenant = ("usage", "--until=2026-03", f"--kubeconfig={cluster.sandbox.folder / 'user'}")
    assert cluster.cli(*as_tenant, "-o", "csv").stdout.splitlines() == [
        "queue,acceleratorHours,borrowedHours,lostHours,cpuHours",
        "'007,2.000000,0.000000,0.000000,0.000000",
    ]
    assert "forbidden" in cluster.cli(*as_tenant, "-A", check=False).stderr

    add_policy(cluster, render(), "usage")
    path = USAGE_RECORD.path(cluster.namespace, "mine")

    def refused(method, path, body):
        try:
            user.request(method, path, body, params={"dryRun": "All"})
        except ApiError as error:
            return "usage is written by the scheduler" in str(error)

    eventually(lambda: refused("POST", path.removesuffix("/mine"), record("forged", "2026-03")))
    assert refused("DELETE", path, None)
    cluster.delete("usagerecord", "mine")


@pytest.mark.long
def test_learned_run_times_survive_a_restart(cluster, start_operator):
    operator = start_operator(config=PREEMPTING.replace("gang", "gang, name: learned-run-times"))
    cluster.add_nodes(1, gpus=8)
    for name in ("bert-1", "bert-2"):
        cluster.add_gang(name, 1, gpus=1, annotations={RUN_SECONDS: "1"})
    eventually(
        lambda: len(cluster.get("runtimehistory", "default")["spec"]["kinds"][0]["seconds"]), 2
    )
    operator.restart()
    cluster.add_gang("bert-3", 1, gpus=1)
    eventually(lambda: cluster.get("podgroup", "bert-3")["status"]["learnedRunTime"])
