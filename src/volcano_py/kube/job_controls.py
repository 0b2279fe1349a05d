"""Suspends, resumes and deletes a job of any kind, for the command line and the dashboard."""

from typing import Any

from volcano_py.api.base import Metadata
from volcano_py.api.foreign_jobs import FOREIGN_JOBS
from volcano_py.api.job import JOB
from volcano_py.api.kinds import Kind
from volcano_py.kube.client import Client
from volcano_py.kube.commands import send_command


async def set_suspended(client: Client, kind: Kind[Any], job: Metadata, *, suspended: bool) -> None:
    """`kind` is that of Volcano's Job, or one of FOREIGN_JOBS. A newer namesake is left alone."""
    if kind is JOB:
        await send_command(client, JOB, job, "AbortJob" if suspended else "ResumeJob")
    else:
        patch = FOREIGN_JOBS[kind.group, kind.name].suspension(suspended)
        await client.patch(kind.path_of(job.key), patch | {"metadata": {"uid": job.uid}})


async def delete_job(client: Client, kind: Kind[Any], job: Metadata) -> None:
    # Unless told otherwise, the API server leaves the pods of a batch/v1 Job running.
    await client.delete(kind.path_of(job.key), job.uid, propagationPolicy="Background")
