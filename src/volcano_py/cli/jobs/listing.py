"""`job list`."""

import click

from volcano_py.api.builtin import NAMESPACE
from volcano_py.api.foreign_jobs import BATCH_JOB
from volcano_py.api.job import JOB
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.cli import kubectl, printing
from volcano_py.cli.jobs.any_job import POD_PHASES, AnyJob
from volcano_py.cli.jobs.finding import list_jobs, own_namespace
from volcano_py.cli.reader import ASK_FOR_VIEWER, Reader
from volcano_py.errors import UserError
from volcano_py.kube.client import Client

_MAIN_KINDS = (JOB, BATCH_JOB, POD_GROUP, POD)
_FACTS = ("QUEUE", "PHASE", "MIN", "REPLICAS", *map(str.upper, POD_PHASES), "RETRIES")


@click.command("list")
@kubectl.namespace_option
@kubectl.all_namespaces_option
@kubectl.output_option
@click.option("--all-kinds", is_flag=True, help="With -o, print more than Volcano Jobs.")
@kubectl.with_client
async def list_(
    client: Client, namespace: str, all_namespaces: bool, output: str | None, all_kinds: bool
) -> None:
    """List the jobs of every kind."""
    if output and not all_kinds:
        printing.print_list(await client.items(JOB, "" if all_namespaces else namespace), output)
        return
    reader = Reader(client, namespace, everywhere=all_namespaces)
    namespaces = reader.items(NAMESPACE) if all_namespaces else own_namespace(client, namespace)
    jobs = await list_jobs(reader, await namespaces)
    _report_refusals(reader, namespace)
    if output:
        printing.print_list((job.raw or _identity(job) for job in jobs), output)
    elif not jobs:
        place = "" if all_namespaces else f" in namespace {namespace}"
        click.echo(f"No Jobs found{place}.", err=True)
    else:
        place_column = ["NAMESPACE"] if all_namespaces else []
        kind_column = [] if all(job.is_volcano_job for job in jobs) else ["KIND"]
        header = [*place_column, "NAME", *kind_column, *_FACTS, "AGE"]
        printing.print_table(header, ([row[name] for name in header] for row in map(_row, jobs)))


def _report_refusals(reader: Reader, namespace: str) -> None:
    if reader.hidden.issuperset(_MAIN_KINDS):
        raise reader.refused[JOB]
    if hidden := [str(kind) for kind in _MAIN_KINDS if kind in reader.hidden]:
        printing.warn(f"Jobs may be missing, since you may not list {', '.join(hidden)}.")
    elif POD_GROUP in reader.refused:
        printing.warn(f"Only namespace {namespace} is shown; for the others, {ASK_FOR_VIEWER}.")


def _identity(job: AnyJob) -> dict[str, object]:
    metadata = {"namespace": job.metadata.namespace, "name": job.name, "uid": job.metadata.uid}
    return {"apiVersion": job.api_version, "kind": job.kind, "metadata": metadata}


def _row(job: AnyJob) -> dict[str, object]:
    row: dict[str, object] = {
        "NAMESPACE": job.metadata.namespace,
        "NAME": job.name,
        "KIND": job.kind_name,
        "AGE": printing.age(job.metadata.created),
    }
    try:
        own = job.volcano_job
    except UserError:  # Stored under a laxer schema. It must not hide the others.
        return dict.fromkeys(_FACTS, "-") | row | {"PHASE": "Unreadable"}
    sizes = (job.minimum, job.replicas) if own or job.gangs else ("-", "-")
    counts = map(job.counts.__getitem__, POD_PHASES)
    facts = (job.queue or "-", job.phase, *sizes, *counts, own.status.retry_count if own else "-")
    return row | dict(zip(_FACTS, facts, strict=True))
