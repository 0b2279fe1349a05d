"""Upgrading, uninstalling, and taking over from Volcano."""

import json
import re
import shutil

import pytest

from tests.e2e.harness import KUBE_SCHEDULER, eventually, pod
from tests.e2e.harness.chart import CHART, NAMESPACE, RELEASE, helm
from tests.e2e.harness.local_release import LocalRelease, bare_cluster
from tests.job_manifests import job, task
from volcano_py.api.crds import custom_resource_definitions

JOBS = "jobs.batch.volcano.sh"


@pytest.fixture
def bare():
    with bare_cluster() as cluster:
        cluster.add_nodes(1)
        yield cluster


def phase(cluster, name):
    return cluster.get("vcjob", name)["status"]["state"]["phase"]


def test_an_upgrade_renews_the_crds_and_the_config_and_uninstalling_keeps_work(bare, tmp_path):
    older = shutil.copytree(CHART, tmp_path / "older")
    definition = older / "definitions" / f"{JOBS}.yaml"
    definition.write_text(definition.read_text().replace("- vj\n", "- old\n"))
    release = LocalRelease(bare)
    release.install("--set=scheduler.config=actions: allocate", chart=older)
    assert "old" in bare.get("crd", JOBS)["spec"]["names"]["shortNames"]
    scheduler, controllers = release.start_pods()
    eventually(lambda: bare.create(job(name="before")))
    eventually(lambda: "backfill" in str(bare.events("before-worker-0")))
    deployments = [d["spec"] for d in bare.list("deployment", namespace=NAMESPACE)]

    release.upgrade()
    scheduler.sync_volumes()
    assert "old" not in bare.get("crd", JOBS)["spec"]["names"]["shortNames"]
    assert [d["spec"] for d in bare.list("deployment", namespace=NAMESPACE)] == deployments
    bare.create(job(name="after"))  # The API server still trusts the running webhook.
    eventually(bare.running, {"before-worker-0", "after-worker-0"})

    second = bare.run(helm(), "install", "second", CHART, "--take-ownership", check=False)
    assert f"already installed, as the release {RELEASE} in {NAMESPACE}" in second.stderr

    controllers.kill()
    scheduler.kill()
    bare.add_pod("bystander", scheduler=KUBE_SCHEDULER)
    bare.delete("pod", "bystander", wait=True)
    bare.annotate("vcjob", "after", {"note": "the webhook is down"})

    release.uninstall()
    assert bare.names("vcjob") == {"before", "after"}
    assert len(bare.running()) == 2
    assert not bare.names("validatingwebhookconfiguration")
    bare.delete("namespace", bare.namespace, wait=True)
    release.install()  # Over the CRDs that it kept.


def volcanos_deployment(name, app):
    labels = {"app": app}
    template = {"metadata": {"labels": labels}, "spec": pod("", restartPolicy="Always")["spec"]}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "labels": labels},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    }


def leave_volcano(cluster):
    """Stand-ins for what Volcano's chart installs, owned as they would be by its release."""
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    owner = {"meta.helm.sh/release-name": "upstream", "meta.helm.sh/release-namespace": NAMESPACE}
    objects = custom_resource_definitions()
    for crd in objects:
        crd["metadata"] |= {"annotations": owner}
        crd["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": anything}
    objects += [
        volcanos_deployment("upstream-scheduler", "volcano-scheduler"),
        {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": "volcano-admission-service-jobs-mutate"},
        },
    ]
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    cluster.kubectl("apply", "--server-side", "--field-manager=upstream", "-f-", input=listing)


def test_it_refuses_a_running_volcano_and_then_takes_over_what_that_left(bare):
    leave_volcano(bare)
    bare.create(volcanos_deployment("upstream-agent", "agent-scheduler"))
    bare.kubectl("wait", "--for=condition=Established", "crd", "--all")
    bare.add_queue("research", weight=3)
    bare.create(job(task(container={"command": ["true"]}), name="left", queue="research"))
    release = LocalRelease(bare)

    refusal = release.install("--take-ownership", "--force-conflicts", check=False).stderr
    steps = re.findall(r"^ +kubectl (.*)", refusal, re.MULTILINE)
    assert len(steps) == 3, refusal
    for step in steps:
        bare.kubectl(*step.split())
    assert "cannot be imported" in release.install(check=False).stderr
    keeps_label = "--set=custom.scheduler_labels.app=volcano-scheduler"
    release.install("--take-ownership", "--force-conflicts", keeps_label)
    release.upgrade(keeps_label, "--dry-run=server")  # It does not take itself for Volcano.

    (version,) = bare.get("crd", JOBS)["spec"]["versions"]
    assert "spec" in version["schema"]["openAPIV3Schema"]["properties"]
    release.start_pods()
    eventually(lambda: phase(bare, "left"), "Completed")
    assert bare.get("queue", "research")["spec"]["weight"] == 3
