"""Judges a Job's spec that a CronJob or a JobTemplate holds.

Their CRDs store it without looking at it: a Job's schema has rules against change and defaults,
and neither suits a template.
"""

from http import HTTPStatus

from pydantic import ValidationError

from volcano_py.api.base import Json
from volcano_py.api.job import JOB, Job
from volcano_py.controllers.job.admission import own_problems, template_problems
from volcano_py.errors import first_problem
from volcano_py.kube.client import ApiError, Client

_TASKS_JUDGED = 32  # A webhook has only seconds.


async def embedded_job_problems(
    client: Client, namespace: str, manifest: Json, *, judge_pods: bool
) -> list[str]:
    """Why the Job would be refused. Its queue is left out, since that may be made later."""
    body = manifest | {"metadata": manifest["metadata"] | {"namespace": namespace}}
    try:
        job = Job.model_validate(
            await client.create(JOB, body, dryRun="All", fieldValidation="Strict")
        )
    except ApiError as error:
        if error.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY):
            return [str(error).partition(": ")[2] or str(error)]
        if error.transient:
            raise
        return []  # Such as a full quota, which says nothing about the spec.
    except ValidationError as error:
        return [first_problem(error)]
    if (problems := own_problems(job)) or not judge_pods:
        return problems
    return await template_problems(client, job, job.spec.tasks[:_TASKS_JUDGED])
