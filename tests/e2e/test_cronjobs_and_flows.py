"""CronJobs, JobFlows and JobTemplates on a real API server.

To spare minutes of waiting, a test moves a CronJob's last slot into the past.
"""

# ruff: noqa: F811
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from tests.e2e.harness import ApiError, consistently, eventually
from tests.e2e.harness.shared_operator import operator, shared_operator  # noqa: F401
from tests.job_manifests import cron_job, job, job_flow, job_template, step, task
from volcano_py.api.base import rfc3339
from volcano_py.api.cronjob import CRON_JOB, SCHEDULED_AT
from volcano_py.api.jobflow import JOB_FLOW

EXAMPLE = Path(__file__).parents[2] / "examples/flows/pipeline.yaml"
QUICK = task(container={"command": ["true"]})
FAILING = task(container={"command": ["false"]})
NEW_YEAR = datetime(datetime.now(UTC).year, 1, 1, tzinfo=UTC)
THIS_YEARS = f"nightly-{int(NEW_YEAR.timestamp()) // 60}"


def make_due(cluster, name="nightly"):
    last = {"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}}
    cluster.patch("cronvj", name, last, subresource="status")


def status(cluster, kind, name):
    return cluster.get(kind, name)["status"]


def active(cluster, name="nightly"):
    return [reference["name"] for reference in status(cluster, "cronvj", name).get("active", [])]


def phases(cluster):
    return {j["metadata"]["name"]: j["status"]["state"]["phase"] for j in cluster.list("vcjob")}


def owned_by(kind, owner, name, *tasks, **spec):
    reference = kind.as_controller(owner["metadata"]["name"], owner["metadata"]["uid"])
    return job(*tasks, name=name, metadata={"ownerReferences": [reference]}, **spec)


def test_a_slot_runs_once_and_its_job_leaves_the_active_list_when_it_ends(cluster, operator):
    cluster.add_nodes(1)
    cluster.create(cron_job(schedule="@yearly", job_spec={"ttlSecondsAfterFinished": 0}))
    cluster.create(cron_job(name="paused", suspend=True))
    make_due(cluster, "paused")
    make_due(cluster)

    eventually(lambda: active(cluster), [THIS_YEARS])
    stamp = cluster.get("vcjob", THIS_YEARS)["metadata"]["annotations"][SCHEDULED_AT]
    assert stamp == status(cluster, "cronvj", "nightly")["lastScheduleTime"]
    assert datetime.fromisoformat(stamp) == NEW_YEAR

    eventually(cluster.running)
    cluster.finish(f"{THIS_YEARS}-worker-0")
    eventually(lambda: cluster.names("vcjob"), set())
    assert active(cluster) == []
    assert status(cluster, "cronvj", "nightly")["lastSuccessfulTime"]
    consistently(lambda: cluster.names("vcjob"), set(), seconds=0.5)


def test_forbid_waits_and_replace_deletes_but_not_for_a_job_that_is_refused(cluster, operator):
    owner = cluster.create(cron_job(schedule="@yearly", concurrencyPolicy="Forbid"))
    cluster.create(owned_by(CRON_JOB, owner, "earlier"))
    eventually(lambda: active(cluster), ["earlier"])
    make_due(cluster)
    assert (
        "earlier" in eventually(lambda: cluster.events("nightly", "ForbidConcurrent"))[0]["message"]
    )

    broken = {"concurrencyPolicy": "Replace", "jobTemplate": {"spec": {"minAvailabel": 1}}}
    cluster.patch("cronvj", "nightly", {"spec": broken})
    eventually(lambda: "minAvailabel" in status(cluster, "cronvj", "nightly")["message"])
    assert cluster.names("vcjob") == {"earlier"}

    cluster.patch("cronvj", "nightly", {"spec": {"jobTemplate": {"spec": {"minAvailabel": None}}}})
    eventually(lambda: active(cluster), [THIS_YEARS])
    assert cluster.names("vcjob") == {THIS_YEARS}
    assert "reason" not in status(cluster, "cronvj", "nightly")


def test_replace_frees_the_quota_that_the_new_job_needs(cluster, operator):
    owner = cluster.create(cron_job(schedule="@yearly", concurrencyPolicy="Replace"))
    cluster.create(owned_by(CRON_JOB, owner, "earlier"))
    one_job = {"count/jobs.batch.volcano.sh": "1"}
    typed = {"apiVersion": "v1", "kind": "ResourceQuota"}
    cluster.create(typed | {"metadata": {"name": "jobs"}, "spec": {"hard": one_job}})
    eventually(lambda: status(cluster, "resourcequota", "jobs")["used"], one_job)
    make_due(cluster)
    eventually(lambda: cluster.names("vcjob"), {THIS_YEARS})


def test_the_history_is_trimmed_and_a_strangers_job_is_left_alone(cluster, operator):
    cluster.add_nodes(1)
    cluster.create(job(name=THIS_YEARS))
    owner = cluster.create(cron_job(schedule="@yearly", successfulJobsHistoryLimit=1))
    for name, outcome in {"a": QUICK, "b": QUICK, "c": FAILING, "d": FAILING}.items():
        cluster.create(owned_by(CRON_JOB, owner, name, outcome))
    make_due(cluster)

    eventually(lambda: phases(cluster), {THIS_YEARS: "Running", "b": "Completed", "d": "Failed"})
    eventually(lambda: status(cluster, "cronvj", "nightly")["reason"], "NameTaken")


def test_a_flow_runs_its_steps_in_order_and_waits_for_a_template(cluster, operator):
    cluster.add_nodes(1)
    wider = step("b", "a", tasks=[{"name": "worker", "replicas": 2}])
    cluster.create(job_template("a", QUICK, ttlSecondsAfterFinished=0))
    cluster.create(job_flow(step("a"), wider, jobRetainPolicy="delete"))
    eventually(lambda: status(cluster, "jf", "flow")["state"]["reason"], "TemplateNotFound")
    eventually(lambda: cluster.names("vcjob"), set())

    cluster.create(job_template("b"))
    eventually(cluster.running, {"flow-b-worker-0", "flow-b-worker-1"})
    origin = f"volcano.sh/createdByJobFlow={cluster.namespace}.flow"
    assert cluster.names("vcjob", origin) == cluster.names("vcjob") == {"flow-b"}
    eventually(lambda: status(cluster, "jt", "b")["jobDependsOnList"], ["flow-b"])

    cluster.finish(*cluster.running())
    eventually(lambda: status(cluster, "jf", "flow")["state"], {"phase": "Succeed"})
    eventually(lambda: cluster.names("vcjob"), set())
    assert status(cluster, "jf", "flow")["completedJobs"] == ["flow-a", "flow-b"]
    mine = {"jobflow_namespace": cluster.namespace}
    assert operator.metric("volcano_jobflow_succeed_phase_count", **mine) == 1


def test_a_failed_step_ends_its_flow_and_shows_in_the_metrics(cluster, operator):
    cluster.add_nodes(1)
    cluster.create(job_template("a", QUICK), job_template("b", FAILING), job_template("c"))
    cluster.create(job_flow(step("a"), step("b", "a"), step("c", "b"), jobRetainPolicy="delete"))

    (event,) = eventually(lambda: cluster.events("flow", "StepFailed"))
    assert "the Job flow-b is Failed" in event["message"]
    assert phases(cluster) == {"flow-a": "Completed", "flow-b": "Failed"}

    def counted(outcome, name):
        labels = {"job_name": f"{cluster.namespace}/{name}", "queue_name": "default"}
        return operator.metric(f"volcano_job_{outcome}_phase_count", **labels)

    assert (counted("completed", "flow-a"), counted("failed", "flow-b")) == (1, 1)
    assert operator.metric("volcano_controller_job_to_pod_creation_latency_milliseconds_count") >= 2
    cluster.delete("vcjob", "flow-b")
    eventually(lambda: counted("failed", "flow-b"), None)


def test_jobs_that_a_crash_left_unrecorded_are_not_run_again_despite_their_ttl(cluster, operator):
    operator.kill()
    cluster.add_nodes(1)
    cluster.create(job_template("a"), job_template("b"))
    flow = cluster.create(job_flow(step("a"), step("b", "a")))
    nightly = cluster.create(cron_job(schedule="@yearly"))
    make_due(cluster)
    slot = owned_by(CRON_JOB, nightly, THIS_YEARS, ttlSecondsAfterFinished=0)
    slot["metadata"]["annotations"] = {SCHEDULED_AT: NEW_YEAR.isoformat()}
    cluster.create(slot, owned_by(JOB_FLOW, flow, "flow-a", ttlSecondsAfterFinished=0))
    ended = {"state": {"phase": "Completed", "lastTransitionTime": rfc3339(time.time() - 60)}}
    for name in (THIS_YEARS, "flow-a"):
        cluster.patch("vcjob", name, {"status": ended}, subresource="status")

    operator.start()

    eventually(lambda: phases(cluster), {"flow-b": "Running"})
    assert status(cluster, "cronvj", "nightly")["lastScheduleTime"] == rfc3339(NEW_YEAR.timestamp())
    assert status(cluster, "jf", "flow")["completedJobs"] == ["flow-a"]


def test_the_webhook_refuses_what_could_never_run(cluster, start_operator):
    cluster.create(cron_job(name="broken", schedule="whenever"))
    start_operator(roles="webhook", webhook=["cronvj", "jf", "jt"])
    for manifest, cause in [
        (cron_job(name="n" * 53), "no more than 52 characters"),
        (cron_job(concurrencyPolicy="Queue"), "Unsupported value"),
        (cron_job(schedule="61 * * * *"), "'61' is no minute"),
        (cron_job(timeZone="Local"), "unknown timeZone 'Local'"),
        (cron_job(task("w" * 46)), "no more than 63 characters"),
        (cron_job(job_spec={"minAvailable": 2}), "must not exceed the total of replicas"),
        (cron_job(task(container={"image": ""})), "image: Required value"),
        (job_template("a", minAvailabel=1), 'unknown field "spec.minAvailabel"'),
        (job_template("a", task(), task()), "duplicated task name"),
        (job_flow(step("a", "b")), "vertex is not defined"),
        (job_flow(step("a", "a")), "jobflow Flow is not DAG"),
    ]:
        with pytest.raises(ApiError) as refused:
            cluster.create(manifest)
        assert cause in str(refused.value)

    cluster.patch("cronvj", "broken", {"spec": {"suspend": True}})
    cluster.create(job_template("a", plugins={"svc": None}), job_flow(step("a"), step("a")))
    cluster.create(cron_job(schedule="@yearly", job_spec={"queue": "later"}))
    changed = {"jobTemplate": {"spec": {"queue": "other"}}}
    assert cluster.patch("cronvj", "nightly", {"spec": changed})["spec"]["suspend"] is False


@pytest.mark.long
def test_the_commands_create_show_and_delete(cluster, operator, tmp_path):
    cluster.add_nodes(1)
    *templates, flow = yaml.safe_load_all(EXAMPLE.read_text())
    templates[0]["spec"]["plugins"] = {"env": None}
    typo = job_template("typo") | {"spek": {}}

    def create(kind, *manifests, **options):
        (path := tmp_path / "objects.yaml").write_text(yaml.safe_dump_all(manifests))
        return cluster.cli(kind, "create", "-f", path, **options)

    assert "should be a JobFlow" in create("jobflow", *templates, check=False).stderr
    assert "spek" in create("jobtemplate", *templates, typo, check=False).stderr
    assert cluster.names("jt") == set()
    create("jobtemplate", *templates)
    create("jobflow", flow)
    create("cronjob", cron_job(schedule="@yearly"))
    eventually(lambda: status(cluster, "jf", "model")["state"]["phase"], "Succeed")
    assert cluster.get("vcjob", "model-prepare")["spec"]["plugins"] == {"env": []}
    assert status(cluster, "vcjob", "model-train")["succeeded"] == 4

    def words(*arguments):
        return " ".join(cluster.cli(*arguments).stdout.split())

    assert "train prepare model-train Completed 0" in words("jobflow", "describe", "model")
    assert "model Succeed 2/2" in words("jobflow", "list")
    assert "Jobs: model-prepare" in words("jobtemplate", "describe", "prepare")
    assert f"@yearly UTC 0 - {NEW_YEAR.year + 1}-01-01T00:00:00Z" in words("cronjob", "list")
    cluster.cli("cronjob", "suspend", "nightly")
    assert "Next slot: suspended" in words("cronjob", "describe", "nightly")
    assert "not found" in cluster.cli("jobflow", "delete", "model", "nope", check=False).stderr
    cluster.cli("jobflow", "delete", "model")
    assert cluster.names("jf") == set()


@pytest.mark.long
def test_minutely_cron_jobs_keep_their_policies_in_real_time(cluster, operator):
    cluster.add_nodes(2)
    cluster.create(
        cron_job(name="allow"),
        cron_job(name="forbid", concurrencyPolicy="Forbid"),
        cron_job(name="replace", concurrencyPolicy="Replace"),
        cron_job(name="paused", suspend=True),
        cron_job(QUICK, name="good", successfulJobsHistoryLimit=1),
        cron_job(FAILING, name="bad"),
    )
    eventually(lambda: active(cluster, "forbid") and active(cluster, "replace"), seconds=90)

    def three_slots_passed():
        if len(active(cluster, "forbid")) != 1 or len(active(cluster, "replace")) != 1:
            pytest.fail("Forbid and Replace must each keep exactly one Job active")
        return len(active(cluster, "allow")) == 3

    eventually(three_slots_passed, seconds=150)
    last = int(active(cluster, "allow")[-1].removeprefix("allow-"))
    expected = {f"allow-{last - earlier}": "Running" for earlier in range(3)}
    expected |= {active(cluster, "forbid")[0]: "Running", f"replace-{last}": "Running"}
    expected |= {f"good-{last}": "Completed", f"bad-{last}": "Failed"}
    eventually(lambda: phases(cluster), expected, seconds=50)
    eventually(lambda: active(cluster, "good") + active(cluster, "bad"), [])
    cluster.delete("cronvj", "allow")
    eventually(lambda: [name for name in phases(cluster) if name.startswith("allow")], [])
