import asyncio

import pytest

from tests.e2e.harness import KUBE_SCHEDULER, ApiError, consistently, eventually
from volcano_py.kube.client import Client
from volcano_py.kube.credentials import Credentials

QUICK = "--watch-timeout=1"


def test_a_watch_that_goes_silent_is_renewed(cluster, start_operator, proxy):
    cluster.add_nodes(1)
    start_operator(QUICK, proxy=proxy)
    eventually(lambda: cluster.find("queue", "default"))
    proxy.go_silent()
    cluster.add_pod("pod", cpu=1)
    eventually(cluster.running, {"pod"})


def test_deletions_missed_while_the_version_expired_give_their_room_back(
    cluster, start_operator, proxy
):
    (node,) = cluster.add_nodes(1, gpus=8)
    cluster.add_pod("filler", gpus=8, scheduler=KUBE_SCHEDULER, nodeName=node)
    cluster.add_queue("doomed")
    start_operator(QUICK, proxy=proxy)
    cluster.add_pod("waiting", gpus=8)
    eventually(lambda: cluster.condition("pod", "waiting", "PodScheduled")["status"], "False")
    proxy.refuse()
    cluster.delete("pod", "filler", wait=True)
    cluster.delete("queue", "doomed")
    cluster.sandbox.api_server.restart()
    proxy.recover()
    eventually(cluster.bound, {"waiting": node})
    cluster.add_gang("orphan", 1, queue="doomed", gpus=1)
    message = "queue/doomed does not exist"
    eventually(lambda: cluster.condition("pod", "orphan-0", "PodScheduled")["message"], message)


def test_it_is_unhealthy_while_deaf_and_resumes_every_watch(cluster, start_operator, proxy):
    operator = start_operator(QUICK, proxy=proxy)
    proxy.refuse()
    eventually(lambda: "the watch of pods is stuck" in operator.get("/healthz")[1])
    assert operator.get("/healthz")[0] == 503
    cluster.add_nodes(1)
    cluster.add_queue("new")
    cluster.add_gang("job", 2, queue="new", cpu=1)
    proxy.recover()
    eventually(cluster.running, {"job-0", "job-1"})
    eventually(lambda: operator.get("/healthz"), (200, "ok"))
    consistently(lambda: "Traceback" not in operator.log)


def test_what_is_forbidden_just_after_an_outage_is_worth_another_try(cluster, proxy):
    """A restarted API server forbids everything for a moment, and no write may be lost to that."""
    token = cluster.sandbox.service_account_token(cluster.namespace, "default")
    kubeconfig = cluster.sandbox.write_kubeconfig("no-rights", token, port=proxy.port)

    async def outcome(client):
        with pytest.raises(ApiError) as refusal:
            await client.patch(f"/api/v1/namespaces/{cluster.namespace}/pods/any/status", {})
        return refusal.value.status, refusal.value.transient

    async def story():
        async with Client(Credentials(str(kubeconfig))) as client:
            assert await outcome(client) == (403, False)
            proxy.refuse()
            assert await outcome(client) == (0, True)
            proxy.recover()
            assert await outcome(client) == (403, True)

    asyncio.run(story())
