"""`job submit`."""

import re
from typing import Any

import click
import uvloop
from pydantic import ValidationError

from volcano_py.api.base import Json, split_key
from volcano_py.api.job import JOB, MAX_NAME_LENGTH, MAX_REPLICAS, Job
from volcano_py.cli import kubectl, printing
from volcano_py.cli.jobs import checks, parameters
from volcano_py.cli.jobs.manifest import FRAMEWORKS, JobFlags, build_job
from volcano_py.cli.parameters import duration, quantity
from volcano_py.cli.queue_names import workload_reference
from volcano_py.controllers.job.admission import own_problems
from volcano_py.errors import UserError, first_problem
from volcano_py.kube.client import Client
from volcano_py.kube.credentials import Credentials

_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)
_SERVICE_NAME = re.compile(r"[a-z][-a-z0-9]*")
_MAX_COUNT = 1_000_000


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ValueError(f"{text!r} is not NAME=VALUE")
    return name, value


def _volume(text: str) -> tuple[str, str]:
    claim, _, path = text.partition(":")
    if not (claim and path.startswith("/")):
        raise ValueError(f"{text!r} is not CLAIM:PATH, such as datasets:/data")
    return claim, path


def _model(text: str) -> str:
    if not _LABEL_VALUE.fullmatch(text):
        raise ValueError(f"{text!r} cannot be a node's label, as NVIDIA-H100-80GB-HBM3 is")
    return text


def _image(text: str) -> str:
    if text.split() != [text]:
        raise ValueError(f"{text!r} is not an image such as python:3.13")
    return text


@click.command()
@click.argument("name")
@click.argument("command", metavar="[-- COMMAND...]", nargs=-1)
@click.option("--image", type=_image, metavar="IMAGE", required=True, help="Of every container.")
@click.option(
    "--replicas",
    type=click.IntRange(1, MAX_REPLICAS),
    default=1,
    help="Pods, which start together.",
)
@click.option("--gpus", type=click.IntRange(0, _MAX_COUNT), default=0, help="For each pod.")
@click.option(
    "--gpu-model",
    "gpu_models",
    type=_model,
    metavar="MODEL",
    multiple=True,
    help="A value of the node label nvidia.com/gpu.product. Repeat it to accept several.",
)
@click.option("--gpu-resource", metavar="NAME", default="nvidia.com/gpu", show_default=True)
@click.option("--cpu", type=quantity, metavar="CORES", help="For each pod, as in 8 or 500m.")
@click.option("--memory", type=quantity, metavar="SIZE", help="For each pod, as in 64Gi.")
@click.option(
    "-e", "--env", type=_variable, metavar="NAME=VALUE", multiple=True, help="Repeatable."
)
@click.option(
    "--volume",
    "volumes",
    type=_volume,
    metavar="CLAIM:PATH",
    multiple=True,
    help="Mount a PersistentVolumeClaim. Repeatable.",
)
@parameters.queue_option
@parameters.priority_option
@click.option("-t", "--time", type=duration, metavar="DURATION", help="End it after this long.")
@parameters.estimate_option
@click.option(
    "--retries", type=click.IntRange(0, _MAX_COUNT), default=0, help="Restarts after a failure."
)
@click.option(
    "--framework",
    "--plugin",
    type=click.Choice(list(FRAMEWORKS)),
    help="Give the pods what this framework needs to find its peers.",
)
@click.option(
    "--topology", metavar="TIER", help="Stay in one HyperNode of this tier: a number or a name."
)
@click.option(
    "--topology-mode",
    type=click.Choice(["hard", "soft"]),
    help="With soft, it spreads out rather than wait. Else hard.",
)
@click.option(
    "--partition-size",
    type=click.IntRange(1, MAX_REPLICAS),
    help="Split the pods into partitions, and apply --topology to each.",
)
@click.option("--dry-run", is_flag=True, help="Print the Job. No cluster is needed.")
@kubectl.namespace_option
@kubectl.output_option
@kubectl.connection_options
def submit(
    queue: str | None,
    dry_run: bool,
    namespace: str | None,
    output: str | None,
    kubeconfig: str | None,
    context: str | None,
    **rest: Any,
) -> None:
    """Run COMMAND in a gang of pods, as a Volcano Job."""
    flags = JobFlags(**rest)
    if dry_run:
        # With no kubeconfig to ask, a NamespaceQueue's name tells the namespace.
        place = namespace or split_key((queue or "").removeprefix("namespace/"))[0]
        printing.print_data(_checked_job(flags, place, queue), output or "yaml")
        return
    credentials = Credentials(kubeconfig, context)
    job = _checked_job(flags, namespace or credentials.namespace, queue)
    created = uvloop.run(_create(credentials, flags, job))
    if output:
        printing.print_data(created, output)
    else:
        click.echo(f"job {flags.name} submitted in namespace {created['metadata']['namespace']}")


def _checked_job(flags: JobFlags, namespace: str, queue: str | None) -> Json:
    if len(kubectl.checked_name(flags.name)) > MAX_NAME_LENGTH:
        raise UserError(f"a Job's name must be no more than {MAX_NAME_LENGTH} characters")
    if flags.framework and not _SERVICE_NAME.fullmatch(flags.name):
        raise UserError("the name is also a host name, so begin it with a letter and use no '.'")
    reference = queue and workload_reference(queue, namespace or "default")
    job = build_job(flags, namespace and kubectl.checked_name(namespace), reference)
    try:
        problems = own_problems(Job.model_validate(job))
    except ValidationError as error:
        raise UserError(first_problem(error)) from error
    if problems:
        raise UserError("; ".join(problems))
    return job


async def _create(credentials: Credentials, flags: JobFlags, job: Json) -> Json:
    async with Client(credentials) as client:
        if queue := job["spec"].get("queue"):
            await checks.check_queue(client, job["metadata"]["namespace"], queue)
        if flags.priority:
            await checks.check_priority_class(client, flags.priority)
        for model in flags.gpu_models:
            await checks.check_gpu_model(client, model)
        return await client.create(JOB, job, fieldValidation="Strict")
