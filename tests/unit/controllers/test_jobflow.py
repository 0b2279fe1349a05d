"""A JobFlow's decisions, and the Jobs that its steps become."""

import copy
import random

import pytest

from tests.job_manifests import job_flow, job_template, step, task
from volcano_py.api.job import Job
from volcano_py.api.job_status import JobState, JobStatus
from volcano_py.api.jobflow import CREATED_BY_FLOW, JobFlow, JobTemplate
from volcano_py.controllers.jobflow.patch import patched
from volcano_py.controllers.jobflow.progress import due_steps, next_status
from volcano_py.controllers.jobflow.steps import build_job, step_problems

DIAMOND = (step("a"), step("b", "a"), step("c", "a"), step("d", "b", "c"))
TEMPLATE = JobTemplate.model_validate(job_template("any"))


def stored_flow(*steps, status=None, **options):
    manifest = job_flow(*steps, **options) | {"status": status or {}}
    manifest["metadata"]["namespace"] = "ml"
    return JobFlow.model_validate(manifest)


class World:
    def __init__(self, *steps, **options):
        self.flow, self.jobs, self.made = stored_flow(*steps, **options), {}, []
        self.reconcile()

    @property
    def state(self):
        return self.flow.status.state.phase, self.flow.status.state.reason

    def reconcile(self, *, crash=False):
        """With `crash`, the process dies before it stores the status."""
        for due in due_steps(self.flow, next_status(self.flow, self.jobs, 0)):
            self.jobs[f"flow-{due.name}"] = Job.model_validate(build_job(self.flow, due, TEMPLATE))
            self.made.append(due.name)
        if not crash:
            status = next_status(self.flow, self.jobs, 0)
            self.flow = self.flow.model_copy(update={"status": status})

    def enter(self, name, phase, **options):
        status = JobStatus(state=JobState(phase=phase))
        self.jobs[f"flow-{name}"] = self.jobs[f"flow-{name}"].model_copy(update={"status": status})
        self.reconcile(**options)


def test_a_step_starts_once_all_its_targets_have_completed():
    world = World(*DIAMOND)
    assert (world.made, world.state) == (["a"], ("Pending", ""))
    world.enter("a", "Running")
    world.enter("a", "Completed")
    world.enter("b", "Completed")
    world.enter("c", "Restarting")
    assert (world.made, world.state) == (["a", "b", "c"], ("Running", ""))
    assert world.flow.status.un_know_jobs == ("flow-c",)

    world.enter("c", "Completed")
    world.enter("d", "Completed")
    assert world.state == ("Succeed", "")
    history = world.flow.status.records["flow-a"].running_histories
    assert [span.state for span in history] == ["Pending", "Running", "Completed"]


@pytest.mark.parametrize("phase", ["Failed", "Terminated"])
def test_after_a_failure_no_step_starts_and_those_that_run_are_still_recorded(phase):
    world = World(step("a"), step("b"), step("c", "b"))
    world.enter("a", phase)
    world.enter("b", "Completed")
    assert (world.made, world.state) == (["a", "b"], ("Failed", "StepFailed"))
    assert world.flow.status.completed_jobs == ("flow-b",)


def test_a_step_whose_job_is_deleted_unfinished_fails_the_flow_and_does_not_run_again():
    world = World(*DIAMOND)
    world.enter("a", "Aborted")
    assert world.state == ("Pending", "StepSuspended")
    world.jobs.clear()
    world.reconcile()
    assert (world.made, world.state) == (["a"], ("Failed", "StepDeleted"))


@pytest.mark.parametrize(
    ("status", "made"),
    [
        ({"jobStatusList": [{"name": "flow-a", "state": "Completed"}]}, ["b", "c"]),
        ({"completedJobs": ["flow-a", "flow-b", "flow-c"]}, ["d"]),
        ({"state": {"phase": "Succeed"}}, []),
    ],
)
def test_what_volcano_recorded_is_not_run_again_although_its_jobs_are_gone(status, made):
    assert World(*DIAMOND, status=status).made == made


@pytest.mark.parametrize("seed", range(20))
def test_no_crash_runs_a_step_twice_although_finished_jobs_go_at_once(seed):
    world, chance = World(*DIAMOND), random.Random(seed)
    while world.state[0] != "Succeed":
        if world.jobs:
            name = chance.choice(list(world.jobs)).removeprefix("flow-")
            world.enter(name, "Completed", crash=chance.random() < 0.7)
        world.jobs = {n: j for n, j in world.jobs.items() if not world.flow.has_recorded_end(j)}
        assert world.state[0] != "Failed"
    assert world.made == ["a", "b", "c", "d"]


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([step("a", "a")], "not DAG: dependsOn has a cycle: a -> a"),
        ([step("a", "b"), step("b", "a")], "has a cycle"),
        ([step("train"), step("b", "trian")], "vertex is not defined: the target 'trian'"),
        ([step("../a")], "no JobTemplate can have the name"),
        ([step("a" * 59)], "no more than 63 characters"),
        ([step(f"s{n}") for n in range(1001)], "at most 1,000 steps"),
    ],
)
def test_steps_that_cannot_run_are_named(steps, cause):
    assert cause in next(step_problems(stored_flow(*steps)))


def test_a_name_given_twice_is_one_step_and_no_steps_are_no_success():
    world = World(step("a"), step("a"))
    world.enter("a", "Completed")
    assert (world.made, world.state) == (["a"], ("Succeed", ""))
    assert World().state == ("Pending", "NoSteps")


def test_long_names_give_labels_that_fit_and_differ():
    flows = [stored_flow(step("a"), name="f" * 60 + end) for end in "xy"]
    made = [build_job(flow, flow.spec.flows[0], TEMPLATE)["metadata"] for flow in flows]
    labels = {metadata["labels"][CREATED_BY_FLOW] for metadata in made}
    assert [len(label) for label in labels] == [63, 63]
    assert made[0]["annotations"][CREATED_BY_FLOW] == "ml." + "f" * 60 + "x"


def test_a_patch_merges_by_name_and_replaces_the_rest():
    def variables(**values):
        return [{"name": name, "value": value} for name, value in values.items()]

    main = {"args": ["a", "b"], "env": variables(A="1", B="2"), "resources": {"limits": {"cpu": 1}}}
    pod = {"volumes": [{"name": "v", "emptyDir": {}}], "securityContext": {"runAsUser": 1}}
    spec = {"tasks": [task("ps"), task(container=main, pod=pod)], "plugins": {"env": []}}
    before = copy.deepcopy(spec)
    new_main = {
        "name": "main",
        "image": "v2",
        "args": ["c"],
        "env": variables(B="3", C="4"),
        "resources": {"limits": {"memory": "1Gi"}},
    }
    new_pod = {"volumes": [{"name": "v", "nfs": {}}], "securityContext": {"fsGroup": 2}}
    side = {"name": "side", "image": "proxy"}
    worker = {"name": "worker", "template": {"spec": new_pod | {"containers": [side, new_main]}}}

    result = patched(spec, {"tasks": [worker, task("chief")], "plugins": {"svc": None}})

    merged = new_main | {
        "env": variables(A="1", B="3", C="4"),
        "resources": {"limits": {"cpu": 1, "memory": "1Gi"}},
    }
    expected = task(pod=new_pod | {"containers": [merged, side]})
    assert result["tasks"] == [task("ps"), expected, task("chief")]
    assert result["plugins"] == {"env": [], "svc": None}
    assert spec == before


def test_a_task_with_no_name_is_matched_by_position_and_a_go_clients_nulls_change_nothing():
    patch = {"tasks": [{"replicas": 4, "template": {"spec": {"containers": None}}}]}
    assert patched({"tasks": [task()]}, patch) == {"tasks": [task(replicas=4)]}


def test_the_defaults_that_volcano_stored_in_a_patch_override_nothing():
    spec = {"queue": "vision", "maxRetry": 9}
    assert patched(spec, {"queue": "default", "maxRetry": 3}) == spec
    assert patched(spec, {"queue": "speech", "maxRetry": 3}) == spec | {"queue": "speech"}
    assert patched(spec, {"queue": "default"}) == spec | {"queue": "default"}
