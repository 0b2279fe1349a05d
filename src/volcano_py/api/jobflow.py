"""JobFlow and JobTemplate: Jobs that run in the order of their dependencies."""

from functools import cached_property
from typing import Literal, TypeAlias

from pydantic import Field

from volcano_py.api.base import Count, Json, Model, Object, Timestamp
from volcano_py.api.job import Job
from volcano_py.api.job_status import FINISHED, TaskCounts
from volcano_py.api.kinds import AGE, Column, Definition, Kind

CREATED_BY_FLOW = "volcano.sh/createdByJobFlow"
CREATED_BY_TEMPLATE = "volcano.sh/createdByJobTemplate"
"""Both are a label and an annotation on a step's Job, with the value NAMESPACE.NAME."""

FlowPhase: TypeAlias = Literal["Pending", "Running", "Succeed", "Failed", "Terminating"]


class StepDependencies(Model):
    targets: tuple[str, ...] = Field((), description="Steps that must all complete first.")
    probe: Json | None = Field(None, description="Has no effect, as in Volcano.")


class StepPatch(Model):
    job_spec: Json = Field(default_factory=dict, description="Merged into the template's spec.")


class Step(Model):
    """One Job of a flow."""

    name: str = Field(min_length=1, description="The name of a JobTemplate in this namespace.")
    depends_on: StepDependencies = Field(default_factory=StepDependencies)
    patch: StepPatch = Field(default_factory=StepPatch)


class JobFlowSpec(Model):
    flows: tuple[Step, ...] = Field((), description="The steps.")
    job_retain_policy: Literal["retain", "delete"] = Field(
        "retain", description="With delete, the Jobs are deleted once the flow has succeeded."
    )

    @cached_property
    def steps(self) -> dict[str, Step]:
        """Volcano takes a name twice, and makes one Job for it. Here the last entry counts."""
        return {step.name: step for step in self.flows}


class PhaseSpan(Model):
    state: str = ""
    start_timestamp: Timestamp | None = None
    end_timestamp: Timestamp | None = None


class StepRecord(Model):
    """What became of a step's Job. It outlives the Job, so that the step never runs again."""

    name: str = Field("", description="The Job's.")
    state: str = Field("", description="The Job's phase.")
    start_timestamp: Timestamp | None = None
    end_timestamp: Timestamp | None = None
    restart_count: Count = 0
    running_histories: tuple[PhaseSpan, ...] = Field((), description="Its latest phases.")


class StepCondition(Model):
    phase: str = ""
    create_time: Timestamp | None = None
    running_duration: str = ""
    task_status_count: dict[str, TaskCounts] = Field(default_factory=dict)


class FlowState(Model):
    phase: FlowPhase | None = None
    reason: str = Field("", description="Why the flow has failed, or cannot go on.")
    message: str = ""


class JobFlowStatus(Model):
    state: FlowState = Field(default_factory=FlowState)
    pending_jobs: tuple[str, ...] = ()
    running_jobs: tuple[str, ...] = ()
    completed_jobs: tuple[str, ...] = ()
    failed_jobs: tuple[str, ...] = ()
    terminated_jobs: tuple[str, ...] = ()
    un_know_jobs: tuple[str, ...] = Field((), description="Jobs that restart or are suspended.")
    job_status_list: tuple[StepRecord, ...] = ()
    conditions: dict[str, StepCondition] = Field(default_factory=dict)

    @property
    def records(self) -> dict[str, StepRecord]:
        """By the Job's name. A Job that only a list of finished ones names has run as well."""
        finished = {
            "Completed": self.completed_jobs,
            "Failed": self.failed_jobs,
            "Terminated": self.terminated_jobs,
        }
        records = {record.name: record for record in self.job_status_list}
        for phase, names in finished.items():
            records |= {n: StepRecord(name=n, state=phase) for n in names if n not in records}
        return records


class JobFlow(Object):
    """Runs Jobs from templates, each once those that it depends on have completed."""

    spec: JobFlowSpec = Field(default_factory=JobFlowSpec)
    status: JobFlowStatus = Field(default_factory=JobFlowStatus)

    def job_name(self, step: str) -> str:
        return f"{self.metadata.name}-{step}"

    def has_recorded_end(self, job: Job) -> bool:
        """Whether the status would still be right if this finished Job were deleted."""
        record = self.status.records.get(job.metadata.name)
        return record is not None and record.state in FINISHED


class JobTemplateStatus(Model):
    job_depends_on_list: tuple[str, ...] = Field((), description="The Jobs that were made from it.")


class JobTemplate(Object):
    """A Job's spec, for the steps of JobFlows."""

    spec: Json = Field(default_factory=dict, description="A Job's spec.")
    status: JobTemplateStatus = Field(default_factory=JobTemplateStatus)


JOB_FLOW = Kind(
    "flow.volcano.sh/v1alpha1",
    "JobFlow",
    "jobflows",
    JobFlow,
    optional=True,
    definition=Definition(
        short_names=("jf",),
        columns=(
            Column("STATUS", ".status.state.phase"),
            AGE,
            Column("REASON", ".status.state.reason", wide_only=True),
        ),
    ),
)
JOB_TEMPLATE = Kind(
    "flow.volcano.sh/v1alpha1",
    "JobTemplate",
    "jobtemplates",
    JobTemplate,
    optional=True,
    definition=Definition(short_names=("jt",)),
)
