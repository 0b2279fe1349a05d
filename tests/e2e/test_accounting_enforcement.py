"""Billing across a change of leader, and spent budgets, with the real API server."""

import json
from datetime import datetime

import pytest

from tests.e2e.harness import eventually
from tests.e2e.harness.chart import render
from tests.e2e.test_access import add_policy, refusal
from tests.e2e.test_failover import SHORT_LEASE, leads
from volcano_py.api import keys
from volcano_py.api.pod import POD
from volcano_py.api.usage_record import LEDGER, ROLE_LABEL
from volcano_py.kube.client import MERGE_PATCH

GPUS = 4


def ledger(cluster):
    return [page["spec"] for page in cluster.list("usagerecord", f"{ROLE_LABEL}={LEDGER}")]


def lifetime(cluster, pod):
    bound = cluster.condition("pod", pod, "PodScheduled")["lastTransitionTime"]
    (container,) = cluster.get("pod", pod)["status"]["containerStatuses"]
    return bound, container["state"]["terminated"]["finishedAt"]


def seconds(start, end):
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()


def test_a_standby_bills_from_where_a_killed_leader_stopped(cluster, start_operator):
    flags = "--leader-elect", SHORT_LEASE
    leader = start_operator(*flags, roles="batch")
    eventually(lambda: leads(leader))
    cluster.add_nodes(1, gpus=2 * GPUS)
    cluster.add_queue("vision")
    for name in ("stays", "goes"):
        cluster.add_gang(name, 1, gpus=GPUS, queue="vision")
    standby = start_operator(*flags, roles="batch")
    eventually(lambda: len(cluster.running()), 2)
    eventually(lambda: ledger(cluster))

    leader.kill()
    cluster.finish("goes-0")
    first = eventually(lambda: lifetime(cluster, "goes-0"))
    cluster.delete("pod", "goes-0", wait=True)  # Only the standby knows of it now.
    eventually(lambda: leads(standby))
    cluster.finish("stays-0")
    bound, ended = eventually(lambda: lifetime(cluster, "stays-0"))
    eventually(lambda: max(page["billedUntil"] for page in ledger(cluster)) >= ended)
    hours = sum(entry["acceleratorHours"] for page in ledger(cluster) for entry in page["entries"])
    # A late watch may shift an end a little. A lost or repeated interval would be 10 s or more.
    assert hours * 3600 / GPUS == pytest.approx(seconds(*first) + seconds(bound, ended), abs=3)

    def logged():
        lines = (line for line in standby.log.splitlines() if '"attempt"' in line)
        return sorted(json.loads(line)["attempt"]["name"] for line in lines)

    eventually(logged, ["goes", "stays"])


def test_a_spent_budget_holds_back_new_work_under_it_until_it_is_raised(cluster, start_operator):
    start_operator(roles="batch")
    cluster.add_nodes(1, gpus=3 * GPUS)
    cluster.add_queue("research", budgets=[{"acceleratorHours": 0.001, "period": "month"}])
    cluster.add_queue("vision", parent="research")
    cluster.add_gang("early", 1, gpus=GPUS, queue="vision")
    eventually(lambda: cluster.get("queue", "research")["status"]["budgets"][0]["state"], "Spent")
    (budget,) = cluster.get("queue", "research")["status"]["budgets"]
    eventually(lambda: cluster.events("research", "BudgetSpent", "default"))

    cluster.add_queue("speech")
    cluster.add_gang("other", 1, gpus=GPUS, queue="speech")
    eventually(lambda: cluster.bound("other"))  # So the watch of Queues is past the spent budget.
    cluster.add_gang("late", 1, gpus=GPUS, queue="vision")
    reason = f"for the month, which returns at {budget['resetsAt']}"
    eventually(lambda: reason in cluster.condition("pod", "late-0", "PodScheduled")["message"])
    eventually(cluster.running, {"early-0", "other-0"})

    raised = [{"acceleratorHours": 100, "period": "month"}]
    cluster.patch("queue", "research", {"spec": {"budgets": raised}})
    eventually(cluster.running, {"early-0", "other-0", "late-0"})


@pytest.mark.long
def test_work_that_borrows_beyond_its_budget_is_reclaimed(cluster, start_operator):
    config = "actions: enqueue, allocate, reclaim\ntiers: [plugins: [name: priority, name: gang]]"
    start_operator(roles="batch", config=config)
    cluster.add_nodes(1, gpus=GPUS)
    none = {"acceleratorHours": 0, "period": "month", "whenSpent": "Borrow"}
    cluster.add_queue("vision", budgets=[none], reclaimable=False)
    cluster.add_queue("speech")
    eventually(lambda: cluster.get("queue", "vision")["status"]["budgets"][0]["state"], "Spent")
    cluster.add_gang("borrower", 1, gpus=GPUS, queue="vision")
    eventually(cluster.running, {"borrower-0"})

    cluster.add_gang("owner", 1, gpus=GPUS, queue="speech")
    eventually(cluster.running, {"owner-0"})

    def why():
        return cluster.get("podgroup", "borrower")["status"]["attempts"][0]["message"]

    assert "after its queue's budget was spent" in eventually(why)


@pytest.mark.long
def test_a_tenant_cannot_move_running_work_out_of_its_time_limit(cluster, start_operator):
    add_policy(cluster, render(), "placed-queue")
    operator = start_operator(roles="batch")
    cluster.add_nodes(1, gpus=GPUS)
    cluster.add_queue("vision")
    cluster.add_gang("train", 1, gpus=GPUS, queue="vision")
    eventually(cluster.running, {"train-0"})

    def refused(annotations):
        path, patch = POD.path(cluster.namespace, "train-0"), {"annotations": annotations}
        options = {"params": {"dryRun": "All"}, "content_type": MERGE_PATCH}
        return refusal(cluster.api.request, "PATCH", path, {"metadata": patch}, **options)

    eventually(lambda: "cannot be changed" in refused({keys.PLACED_IN: "default"}))
    assert "cannot be changed" in refused(None)
    assert not refused({"note": "mine"})

    cluster.delete("podgroup", "train")
    operator.restart()
    cluster.patch("queue", "vision", {"spec": {"maxRunTime": "1s"}})
    eventually(cluster.running, set())
