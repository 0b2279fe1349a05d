"""The parts of the harness whose failure would let other tests pass for no reason."""

import pytest

from tests.e2e.harness import ApiError, consistently, eventually
from tests.e2e.harness.cleanup import Cleanup
from volcano_py.sandbox.api import Api


def test_cleanup_removes_what_is_new_even_with_finalizers(cluster, stored_kinds):
    cluster.add_queue("older")
    cleanup = Cleanup(cluster.api, stored_kinds)
    cluster.add_nodes(2)
    cluster.add_queue("newer")
    cluster.add_gang("train", 2)
    cluster.patch("pod", "train-0", {"metadata": {"finalizers": ["example.com/keep"]}})

    cleanup.run()

    assert cluster.names("queues") == {"older"}
    assert not cluster.pods() and not cluster.names("pg") and not cluster.names("nodes")


def test_the_proxy_cuts_the_operator_off_until_it_recovers(cluster, start_operator, proxy):
    cluster.add_queue("default")
    operator = start_operator("--watch-timeout=1", proxy=proxy, roles="controllers")
    eventually(lambda: cluster.names("queues"), {"root", "default"})

    proxy.go_silent(new_connections=True)
    cluster.delete("queue", "default")
    consistently(lambda: cluster.names("queues"), {"root"}, seconds=0.5)
    proxy.refuse()
    eventually(lambda: operator.metric("volcano_watch_errors_total"))

    proxy.recover()
    eventually(lambda: cluster.names("queues"), {"root", "default"})


def test_a_registered_webhook_is_asked_until_it_is_unregistered(cluster, start_operator):
    operator = start_operator(roles="webhook", webhook=["podgroups"])
    operator.kill()

    with pytest.raises(ApiError, match="failed calling webhook"):
        cluster.add_gang("train", 1)
    operator.unregister_webhook()
    cluster.add_gang("train", 1)


def test_a_service_account_has_only_the_rights_that_it_is_given(cluster, sandbox):
    token = sandbox.service_account_token(cluster.namespace, "default")
    api = Api(sandbox.write_kubeconfig("unprivileged", token))

    with pytest.raises(ApiError, match=f"serviceaccount:{cluster.namespace}:default.* cannot list"):
        api.items("nodes")
    api.close()


def test_the_cluster_works_on_after_a_restart_of_the_api_server(cluster, sandbox):
    (node,) = cluster.add_nodes(gpus=1)
    cluster.add_pod("old", nodeName=node, gpus=1)
    eventually(cluster.running, {"old"})

    sandbox.api_server.restart()
    cluster.delete("pod", "old", gracePeriodSeconds=0)
    cluster.add_pod("new", nodeName=node, gpus=1)

    eventually(cluster.running, {"new"})
