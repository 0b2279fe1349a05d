"""The largest objects and the longest names that the API server takes must not stop us."""

import pytest

from tests.e2e.harness import ApiError, eventually
from tests.job_manifests import job, task
from volcano_py.api import keys

LONGEST_NAME = ".".join(["q" * 49] * 5) + ".abc"
DEEPEST = 9000


def nested_job(depth):
    """As text, since the tests' own JSON library would not go so deep."""
    spec = '{"tasks": [{"replicas": 1, "template": %s}]}' % ('{"a":' * depth + "1" + "}" * depth)
    head = '"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": "deep"}'
    return f'{{{head}, "spec": {spec}}}'


@pytest.mark.long
def test_large_jobs_pass_the_webhook_and_odd_ones_stop_nothing(cluster, start_operator):
    cluster.add_nodes(1)
    operator = start_operator(webhook=["vcjob"])
    eventually(lambda: cluster.find("queue", "default"))

    # The review of an update holds it twice.
    bulky = task(replicas=0, container={"args": ["x" * 700_000]})
    cluster.create(job(bulky, name="bulky"))
    cluster.patch("vcjob", "bulky", {"metadata": {"labels": {"seen": "yes"}}})
    with pytest.raises(ApiError, match="at most 100,000 replicas"):
        cluster.create(job(task(replicas=2**31 - 1)))

    cluster.add_gang("impossible", 1, min_member=2**31 - 1)
    owned = cluster.create(job(name="j" * 54))
    eventually(cluster.running, {f"{'j' * 54}-worker-0"})
    cluster.annotate("pod", f"{'j' * 54}-worker-0", {keys.JOB_VERSION: "1" * 5000})
    cluster.add_queue(LONGEST_NAME)
    cluster.create(job(name="far", queue=LONGEST_NAME))
    eventually(lambda: "far-worker-0" in cluster.running())
    cluster.cli("queue", "close", LONGEST_NAME)
    eventually(lambda: cluster.get("queue", LONGEST_NAME)["status"]["state"], "Closing")
    assert owned["metadata"]["name"] in cluster.cli("job", "list").stdout
    assert "Traceback" not in operator.log


@pytest.mark.long
def test_a_deeply_nested_template_stops_neither_a_watch_nor_a_list(cluster, start_operator):
    cluster.add_nodes(1)
    operator = start_operator()
    cluster.kubectl("create", "--validate=false", "-f", "-", input=nested_job(DEEPEST))
    try:
        reason = "-o=jsonpath={.status.state.reason}"
        eventually(lambda: cluster.kubectl("get", "vcjob", "deep", reason).stdout, "InvalidSpec")
        operator.kill()
        start_operator()
        cluster.create(job())
        eventually(cluster.running, {"train-worker-0"})
        assert "deep" in cluster.cli("job", "list").stdout
    finally:
        cluster.kubectl("delete", "vcjob", "deep")
