"""A move from Volcano, with `doctor` before and after, and the check before an upgrade."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.harness import eventually, pod
from tests.e2e.harness.chart import NAMESPACE, RELEASE
from tests.e2e.harness.local_release import LocalRelease, bare_cluster
from tests.e2e.test_chart_lifecycle import leave_volcano
from tests.job_manifests import job, task

GATE = "scheduling.volcano.sh/queue-allocation-gate"
VOLCANOS_CONFIG = "actions: allocate\nlogLevel: 4\ntiers: [plugins: [name: numa-aware]]"
OVERRIDE = "--set-literal=custom.scheduler_config_override=actions: "


def doctor(cluster):
    """The exit status, and each check's findings as text by level."""
    done = cluster.cli("doctor", "-o", "json", check=False)
    assert done.stdout, done.stderr
    found = {}
    for each in json.loads(done.stdout)["findings"]:
        key = each["check"], each["level"]
        found[key] = " ".join(
            [found.get(key, ""), each["message"], each["remedy"], *each["objects"]]
        )
    return done.returncode, found


def run_volcano(cluster):
    leave_volcano(cluster)
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
    cluster.kubectl(
        "create", "cm", "conf", f"--from-literal=volcano-scheduler.conf={VOLCANOS_CONFIG}"
    )
    spec = "/spec/template/spec"
    edits = {
        f"{spec}/volumes": [{"name": "config", "configMap": {"name": "conf"}}],
        f"{spec}/containers/0/args": ["--default-queue=ml", "--scheduler-name=volcano", "-v=3"],
    }
    patch = [{"op": "add", "path": path, "value": value} for path, value in edits.items()]
    cluster.patch("deployment", "upstream-scheduler", patch)
    cluster.add_queue("vision")
    cluster.annotate("queue", "vision", {"volcano.sh/hierarchy": "root/research/vision"})
    cluster.create(job(task(), task(), name="twins"))
    gated = pod("gated", scheduler="volcano", cpu=1)
    gated["spec"]["schedulingGates"] = [{"name": GATE}]
    cluster.create(gated)


@pytest.fixture(scope="module")
def moved():
    """The cluster after the move, its release and pods, and what `doctor` said before."""
    with bare_cluster() as cluster:
        cluster.add_nodes(1)
        run_volcano(cluster)
        before = doctor(cluster)
        cluster.delete("deployment", "upstream-scheduler", wait=True)
        cluster.delete("mutatingwebhookconfiguration", "volcano-admission-service-jobs-mutate")
        cluster.sandbox.kube_scheduler.start()  # For the chart's own pods.
        release = LocalRelease(cluster)
        values = f"{OVERRIDE}enqueue, allocate", "--set=custom.scheduler_kube_api_qps=50"
        release.install("--take-ownership", "--force-conflicts", *values)
        pods = release.start_pods()
        yield cluster, release, pods, before
        for each in pods:
            each.kill()


def test_beside_volcano_it_lists_what_would_differ_with_the_remedy(moved):
    status, found = moved[-1]
    assert status == 1
    assert "topologyManagerPolicy" in found["Volcano's configs", "error"]
    assert "logLevel" in found["Volcano's configs", "note"]
    assert found["Volcano's flags", "warning"].count("the flag") == 1
    assert "--default-queue=ml" in found["Volcano's flags", "warning"]
    assert "jobs.batch.volcano.sh" in found["Volcano's CRDs", "warning"]
    assert "Queue vision" in found["objects", "warning"]
    assert "/twins" in found["objects", "error"]


def test_volcanos_gate_is_lifted_and_no_other(moved):
    cluster = moved[0]
    twice = pod("twice", cpu=1)
    twice["spec"]["schedulingGates"] = [{"name": GATE}, {"name": "example.com/other"}]
    cluster.create(twice)
    eventually(lambda: "gated" in cluster.running())
    eventually(
        lambda: cluster.get("pod", "twice")["spec"]["schedulingGates"],
        [{"name": "example.com/other"}],
    )


def test_a_broken_config_fails_the_upgrade_before_any_pod_gets_it(moved, tmp_path):
    cluster, release, *_ = moved
    hook = f"{RELEASE}-config-check"
    before = cluster.get("configmap", f"{RELEASE}-scheduler-configmap", NAMESPACE)["data"]
    release.upgrade("--reuse-values")  # The same config needs no check.
    assert not cluster.find("job.batch", hook, NAMESPACE)

    with ThreadPoolExecutor() as pool:
        upgrade = pool.submit(release.upgrade, "--reuse-values", f"{OVERRIDE}alocate", check=False)
        ((name, seen),) = eventually(
            lambda: cluster.pods(None, f"job-name={hook}", NAMESPACE)
        ).items()
        for key, text in cluster.get("configmap", hook, NAMESPACE)["data"].items():
            (tmp_path / key).write_text(text)
        (container,) = seen["spec"]["containers"]
        files = [
            path.replace("/etc/volcano-py/config", str(tmp_path)) for path in container["args"]
        ]
        check = cluster.cli(*container["command"][1:], *files, check=False)
        assert "did you mean 'allocate'" in check.stdout
        cluster.finish(name, exit_code=check.returncode, namespace=NAMESPACE)
        assert "pre-upgrade" in upgrade.result().stderr
    assert cluster.get("configmap", f"{RELEASE}-scheduler-configmap", NAMESPACE)["data"] == before


def test_it_passes_a_sound_release_and_then_names_each_broken_part(moved):
    cluster, _, (_, controllers), _ = moved
    alias = {"spec": {"type": "ExternalName", "externalName": "127.0.0.1"}}
    cluster.patch("service", f"{RELEASE}-webhook", alias, NAMESPACE)
    cluster.kubectl("rollout", "status", "deployment", "-n", NAMESPACE)
    status, found = doctor(cluster)
    assert (status, {level for _, level in found}) == (0, {"ok", "note"}), found
    assert "scheduler_kube_api_qps" in found["configs", "note"]

    controllers.stop()
    cluster.delete("clusterrolebinding", f"{RELEASE}-scheduler")
    status, found = doctor(cluster)
    assert status == 1
    assert "nobody leads the role controllers" in found["leaders", "error"]
    assert "does not answer" in found["webhook", "error"]
    assert "create pods/binding" in found["rights", "error"]
    assert "controllers" in found["rights", "ok"]
