"""The simulated kubelets, which every other e2e test trusts."""

import pytest

from tests.e2e.harness import (
    GPU,
    KUBE_SCHEDULER,
    RUN_SECONDS,
    START_SECONDS,
    STOP_SECONDS,
    consistently,
    eventually,
    pod,
)


def container(cluster, name):
    return cluster.get("pod", name)["status"]["containerStatuses"][0]


def test_pods_run_and_end_as_their_commands_say(cluster):
    (node,) = cluster.add_nodes()
    cluster.add_pod("server", nodeName=node)
    cluster.add_pod("good", nodeName=node, command="sleep 0.2")
    cluster.add_pod("bad", nodeName=node, command="sleep 0.1; exit 3")
    cluster.add_pod("pulling", nodeName=node, annotations={START_SECONDS: "infinity"})
    cluster.add_pod("unbound")

    eventually(
        cluster.phases,
        {
            "server": "Running",
            "good": "Succeeded",
            "bad": "Failed",
            "pulling": "Pending",
            "unbound": "Pending",
        },
    )
    assert cluster.condition("pod", "server", "Ready")["status"] == "True"
    assert cluster.condition("pod", "good", "Ready")["status"] == "False"
    assert container(cluster, "bad")["state"]["terminated"]["exitCode"] == 3

    cluster.finish("server", exit_code=7)
    eventually(lambda: container(cluster, "server")["state"]["terminated"]["exitCode"], 7)


def test_a_failing_container_is_restarted_in_place_until_it_succeeds(cluster):
    (node,) = cluster.add_nodes()
    cluster.add_pod("flaky", nodeName=node, command="exit 1", restartPolicy="OnFailure")

    eventually(lambda: container(cluster, "flaky")["restartCount"])
    assert cluster.phases() == {"flaky": "Running"}
    assert container(cluster, "flaky")["lastState"]["terminated"]["exitCode"] == 1

    cluster.finish("flaky")
    eventually(cluster.phases, {"flaky": "Succeeded"})


def test_an_unreadable_annotation_is_reported_on_its_pod(cluster):
    (node,) = cluster.add_nodes()
    cluster.add_pod("typo", nodeName=node, annotations={RUN_SECONDS: "soon"})

    message = eventually(lambda: container(cluster, "typo")["state"]["waiting"]["message"])
    assert f"{RUN_SECONDS}: 'soon'" in message
    cluster.delete("pod", "typo", wait=True)


@pytest.mark.parametrize(
    ("size", "reason"),
    [({"cpu": 1}, "OutOfcpu"), ({"gpus": 1}, f"OutOf{GPU}"), ({"pods": 1}, "OutOfpods")],
)
def test_a_pod_that_overfills_its_node_is_rejected(cluster, size, reason):
    cluster.allow_rejections = True
    (node,) = cluster.add_nodes(**{"cpu": 8, "gpus": 8} | size)
    cluster.add_pod("first", nodeName=node, cpu=1, gpus=1)
    cluster.add_pod("second", nodeName=node, cpu=1, gpus=1)

    eventually(cluster.phases, {"first": "Running", "second": "Failed"})
    assert cluster.get("pod", "second")["status"]["reason"] == reason
    assert list(cluster.rejections()) == ["second"]


def test_a_terminating_pod_keeps_its_room_until_it_is_gone(cluster):
    cluster.allow_rejections = True
    (node,) = cluster.add_nodes(gpus=1)
    cluster.add_pod("slow", nodeName=node, gpus=1, annotations={STOP_SECONDS: "infinity"})
    eventually(cluster.running, {"slow"})

    cluster.delete("pod", "slow")
    cluster.add_pod("early", nodeName=node, gpus=1)
    eventually(cluster.phases, {"slow": "Running", "early": "Failed"})
    consistently(cluster.running, {"slow"}, seconds=0.3)

    cluster.release("slow")
    eventually(lambda: not cluster.find("pod", "slow"))
    cluster.add_pod("patient", nodeName=node, gpus=1)
    eventually(cluster.running, {"patient"})


def test_kubernetes_own_controllers_and_scheduler_run_a_job_to_its_end(cluster, kube_scheduler):
    cluster.add_nodes(gpus=1)
    template = {"spec": pod("", gpus=1, command="true", scheduler=KUBE_SCHEDULER)["spec"]}
    cluster.create(
        {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": "twice"},
            "spec": {"completions": 2, "template": template},
        }
    )

    eventually(lambda: cluster.condition("jobs.batch", "twice", "Complete")["status"], "True")
    assert "Completed" in cluster.kubectl("get", "pods").stdout
    cluster.delete("jobs.batch", "twice")
    eventually(cluster.pods, {})
