"""What a user does after `helm install`. The cases use only the API; tests/real shares them."""

import re

import pytest

from tests.e2e.harness import GPU, ApiError, consistently, eventually, gang
from tests.e2e.harness.chart import NAMESPACE, RELEASE, Release
from tests.e2e.harness.local_release import LocalRelease, bare_cluster
from tests.job_manifests import job, task

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def installed():
    """A cluster with the chart and two nodes of 8 GPUs."""
    with bare_cluster() as cluster:
        cluster.add_nodes(2, gpus=8)
        release = LocalRelease(cluster)
        release.install()
        pods = release.start_pods()
        yield cluster
        assert not cluster.rejections()
        assert [pod.refusals() for pod in pods] == [[], []]


def phase(cluster, name):
    return cluster.get("vcjob", name)["status"]["state"]["phase"]


def test_the_job_in_the_notes_completes(installed):
    manifest = re.search(r"<<END\n(.*)\nEND", Release(installed).notes(), re.DOTALL)[1]
    installed.kubectl("create", "-f-", input=manifest)
    eventually(lambda: phase(installed, "hello"), "Completed", seconds=180)


def test_the_webhook_refuses_a_job_for_a_missing_queue(installed):
    with pytest.raises(ApiError, match=r"denied the request.*nowhere does not exist"):
        installed.create(job(name="lost", queue="nowhere"))


def test_a_job_with_plugins_gets_its_service_and_keys(installed):
    container = {"command": ["sleep", "1"], "resources": {"limits": {GPU: 8}}}
    plugins = {"svc": [], "ssh": [], "env": []}
    installed.create(job(task(replicas=2, container=container), name="mesh", plugins=plugins))
    eventually(lambda: phase(installed, "mesh"), "Completed", seconds=180)
    assert len(set(installed.bound(labels="volcano.sh/job-name=mesh").values())) == 2


def test_a_gang_waits_until_all_of_it_fits(installed):
    lasting = {"gpus": 8, "command": "sleep 3600", "terminationGracePeriodSeconds": 1}
    installed.add_pod("resident", **lasting)
    eventually(lambda: "resident" in installed.running(), seconds=180)
    installed.create(gang("pair", 2, gpus=8, command="sleep 1"))
    eventually(lambda: installed.events("pair", "Unschedulable"))
    consistently(lambda: installed.bound("pair"), {})

    installed.delete("pod", "resident")
    eventually(lambda: set(installed.phases("pair").values()), {"Succeeded"}, seconds=180)


def test_the_pods_meet_the_restricted_profile(installed):
    eventually(lambda: len(installed.pods(namespace=NAMESPACE)), 4)
    label = "pod-security.kubernetes.io/enforce=restricted"
    answer = installed.kubectl("label", "--dry-run=server", "--overwrite", "ns", NAMESPACE, label)
    assert "violate" not in answer.stderr


def test_users_and_components_get_no_more_than_they_need(installed):
    def can(who, *what):
        return installed.kubectl("auth", "can-i", *what, f"--as={who}", check=False).returncode == 0

    for role in ("view", "edit", "admin"):
        installed.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")
    eventually(lambda: can("view", "list", "vcjob") and can("admin", "create", "vcjob"))
    assert can("edit", "create", "commands")
    assert not can("view", "create", "vcjob")
    assert not can("admin", "patch", "vcjob", "--subresource=status")
    account = f"system:serviceaccount:{NAMESPACE}:{RELEASE}"
    assert not can(f"{account}-scheduler", "get", "secrets")
    assert not can(f"{account}-scheduler", "create", "pods")
    assert not can(f"{account}-controllers", "list", "secrets")
    assert not can(f"{account}-controllers", "create", "pods", "--subresource=binding")
