"""What `doctor` says about CronJobs and JobFlows."""

from tests.job_manifests import cron_job, job_flow, job_template, requests, step, task
from volcano_py.api.cronjob import CRON_JOB
from volcano_py.api.jobflow import JOB_FLOW, JOB_TEMPLATE
from volcano_py.doctor.stuck_work import blocked_owners
from volcano_py.doctor.volcano_objects import differences


def named(findings):
    """Each finding's message, by the name of the one object that it is about."""
    return {title.split()[-1]: finding.message for finding in findings for title in finding.objects}


def test_before_a_move_it_names_patches_and_schedules_with_no_zone():
    ended = job_flow(step("a", queue="q"), name="ended") | {
        "status": {"state": {"phase": "Succeed"}}
    }
    flows = [job_flow(step("a")), job_flow(step("a", queue="q"), name="patched"), ended]
    flows.append(job_flow(step("a", "a"), name="cyclic"))
    cron_jobs = [cron_job(name="local"), cron_job(timeZone="Asia/Tokyo")]

    found = named(differences({JOB_FLOW: flows, CRON_JOB: cron_jobs}))

    assert found.keys() == {"patched", "cyclic", "local"}
    assert "would be applied" in found["patched"]
    assert "has a cycle" in found["cyclic"]
    assert "UTC" in found["local"]


def test_before_a_move_it_judges_the_jobs_that_are_yet_to_be_made():
    numa = task(topologyPolicy="restricted", container=requests(cpu="2"))
    cron_jobs = [
        cron_job(timeZone="UTC"),
        cron_job(numa, name="numa", timeZone="UTC"),
        cron_job(name="plugin", timeZone="UTC", job_spec={"plugins": {"vendors": []}}),
        cron_job(name="schedule", timeZone="UTC", schedule="+5 * * * *"),
    ]
    templates = [job_template("plain"), job_template("step", numa)]

    found = named(differences({CRON_JOB: cron_jobs, JOB_TEMPLATE: templates}))

    assert found.keys() == {"numa", "plugin", "schedule", "step"}
    assert found["numa"] == found["step"] == "topologyPolicy would not affect placement"
    assert found["plugin"].startswith("would be refused: jobTemplate: ")
    assert "'+5' is no minute" in found["schedule"]


def test_only_owners_that_need_someone_to_act_are_named():
    cron_jobs = [
        cron_job(name="refused") | {"status": {"reason": "FailedCreate"}},
        cron_job(name="waiting") | {"status": {"reason": "ForbidConcurrent"}},
    ]
    flows = [
        job_flow(),
        job_flow(name="short") | {"status": {"state": {"reason": "TemplateNotFound"}}},
    ]
    assert named(blocked_owners(cron_jobs, flows)) == {
        "refused": "no Job can be made: FailedCreate",
        "short": "no Job can be made: TemplateNotFound",
    }
