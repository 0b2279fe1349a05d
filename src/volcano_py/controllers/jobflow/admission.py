"""Refuses a JobFlow whose steps cannot all run, and a JobTemplate that is no Job's spec."""

from itertools import islice

from volcano_py.api.jobflow import JOB_FLOW, JOB_TEMPLATE, JobFlow, JobTemplate
from volcano_py.controllers.base import Validator
from volcano_py.controllers.job.embedded import embedded_job_problems
from volcano_py.controllers.jobflow.steps import step_problems

_MAX_PROBLEMS = 5


class JobFlowValidator(Validator[JobFlow]):
    """The templates are not looked at, since they may be applied after the flow."""

    kind = JOB_FLOW

    async def problems(self, old: JobFlow | None, new: JobFlow | None) -> list[str]:
        if new is None or (old and old.spec.flows == new.spec.flows):
            return []
        return list(islice(step_problems(new), _MAX_PROBLEMS))


class JobTemplateValidator(Validator[JobTemplate]):
    """The pods are not judged, since a step's patch may yet give them an image or a volume."""

    kind = JOB_TEMPLATE

    async def problems(self, old: JobTemplate | None, new: JobTemplate | None) -> list[str]:
        if new is None or (old and old.spec == new.spec):
            return []
        job = {"metadata": {"generateName": "step-"}, "spec": new.spec}
        return await embedded_job_problems(
            self.context.client, new.metadata.namespace, job, judge_pods=False
        )
