"""The rights that fences and gang budgets need, and their removal by Helm."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.harness import ApiError, eventually
from tests.e2e.harness.chart import NAMESPACE, RELEASE, render
from tests.e2e.harness.local_release import LocalRelease, bare_cluster
from tests.e2e.test_coexistence import (
    BOTH_ON,
    OTHER_TAINT,
    RESERVING,
    allowed_disruptions,
    fenced,
    taints,
)
from tests.unit.support.making_room import config
from volcano_py.kube.client import MERGE_PATCH
from volcano_py.sandbox.api import Api
from volcano_py.scheduling.config import parse_config


def test_the_values_add_each_plugin_once_and_the_rights_follow_the_config():
    assert not {("ClusterRole", f"{RELEASE}-{p}") for p in ("fence", "gang-budget")} & {*render()}
    own = f"--set-literal=scheduler.config={config('fence')}"
    chart = render(own, BOTH_ON)
    text = chart["ConfigMap", f"{RELEASE}-scheduler-configmap"]["data"]["volcano-scheduler.conf"]
    names = {choice.plugin.name for tier in parse_config(text).tiers for choice in tier}
    assert {"fence", "gang-budget", "predicates"} <= names
    assert ("ClusterRole", f"{RELEASE}-fence") in render(own)


def kubeconfig_of(cluster, account):
    token = cluster.sandbox.service_account_token(NAMESPACE, account)
    return cluster.sandbox.write_kubeconfig(f"{account}.kubeconfig", token)


def with_hook(cluster, plugin, helm):
    """Run Helm, and the command of the hook's pod as a local process under its account."""
    with ThreadPoolExecutor() as pool:
        done = pool.submit(helm)
        selector = f"job-name={RELEASE}-{plugin}-cleanup"
        ((name, pod),) = eventually(lambda: cluster.pods(None, selector, NAMESPACE)).items()
        program, *arguments = pod["spec"]["containers"][0]["command"]
        assert program == "volcano-py"
        kubeconfig = kubeconfig_of(cluster, pod["spec"]["serviceAccountName"])
        cluster.cli(*arguments, f"--kubeconfig={kubeconfig}")
        cluster.finish(name, namespace=NAMESPACE)
        done.result()


@pytest.mark.long
def test_the_scheduler_may_write_only_its_own_marks_and_helm_removes_them():
    with bare_cluster() as cluster:
        cluster.add_nodes(1, gpus=8, taints=[OTHER_TAINT])
        release = LocalRelease(cluster)
        reserving = f"--set-literal=scheduler.config={config(RESERVING, actions='')}"
        release.install(reserving, BOTH_ON)
        pods = release.start_pods()
        cluster.add_gang("running", 2, gpus=4)
        eventually(lambda: allowed_disruptions(cluster), [(2, 0)])
        cluster.add_gang("waiting", 1, gpus=8)
        eventually(lambda: fenced(cluster), {"node-0"})
        assert not pods[0].refusals()

        cluster.kubectl("create", "pdb", "theirs", "--selector=a=b", "--min-available=1")
        scheduler = Api(kubeconfig_of(cluster, f"{RELEASE}-scheduler"))
        for path, body in (
            (cluster.path("node", "node-0"), {"metadata": {"labels": {"a": "b"}}}),
            (cluster.path("node", "node-0"), {"spec": {"unschedulable": True}}),
            (cluster.path("node", "node-0"), {"spec": {"taints": None}}),
            (cluster.path("pdb", "theirs"), {"spec": {"minAvailable": 0}}),
        ):
            with pytest.raises(ApiError, match="volcano-py may change no"):
                scheduler.request("PATCH", path, body, content_type=MERGE_PATCH)
        scheduler.close()

        for pod in pods:
            pod.kill()
        cluster.sandbox.kube_scheduler.start()  # The hooks' pods must get past the fence.
        only_fence = (reserving, "--set=coexistence.fence=true")
        with_hook(cluster, "gang-budget", lambda: release.upgrade(*only_fence))
        assert (cluster.names("pdb"), fenced(cluster)) == ({"theirs"}, {"node-0"})
        with_hook(cluster, "fence", release.uninstall)
        assert taints(cluster) == {"node-0": [OTHER_TAINT]}
        assert not [name for name in cluster.names("clusterrole") if "cleanup" in name]
