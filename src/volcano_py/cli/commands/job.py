from datetime import datetime

import click
from pydantic import ValidationError

from volcano_py.api import keys
from volcano_py.api.base import Json
from volcano_py.api.builtin import EVENT
from volcano_py.api.command import COMMAND
from volcano_py.api.job import JOB, Job
from volcano_py.api.pod import POD, PodObject
from volcano_py.cli import kubectl, printing
from volcano_py.cli.attempts import print_attempts
from volcano_py.controllers.job.lifecycle import COMMAND_PHASES
from volcano_py.errors import UserError, first_problem
from volcano_py.kube.client import Client

_COUNTS = ("pending", "running", "succeeded", "failed")
_PODS_SHOWN = 50


@click.group("job")
def command() -> None:
    """List, inspect and control Volcano Jobs."""


@command.command("list")
@kubectl.namespace_option
@kubectl.all_namespaces_option
@kubectl.output_option
@kubectl.with_client
async def list_(client: Client, namespace: str, all_namespaces: bool, output: str | None) -> None:
    """List Jobs."""
    items = await client.items(JOB, "" if all_namespaces else namespace)
    if output:
        printing.print_list(items, output)
    elif not items:
        place = "" if all_namespaces else f" in namespace {namespace}"
        click.echo(f"No Jobs found{place}.", err=True)
    else:
        header = ["NAMESPACE", "NAME", "QUEUE", "PHASE", "MIN", "REPLICAS"]
        header += [*map(str.upper, _COUNTS), "RETRIES", "AGE"]
        first = 0 if all_namespaces else 1
        printing.print_table(header[first:], (_row(item)[first:] for item in items))


@command.command()
@click.argument("name")
@kubectl.namespace_option
@kubectl.output_option
@kubectl.with_client
async def describe(client: Client, name: str, namespace: str, output: str | None) -> None:
    """Show a Job with its tasks, pods, attempts and Events."""
    raw = await kubectl.fetch(client, JOB, name, namespace)
    if output:
        printing.print_data(raw, output)
        return
    job = _read(raw)
    _print_summary(job)
    _print_tasks(job)
    pods = await client.items(POD, namespace, labelSelector=f"{keys.JOB_NAME}={name}")
    _print_pods(job, [PodObject.model_validate(pod) for pod in pods])
    print_attempts(job.status.attempts)
    about_job = f"involvedObject.uid={job.metadata.uid}"
    _print_events(await client.items(EVENT, namespace, fieldSelector=about_job))


@command.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@kubectl.namespace_option
@kubectl.with_client
async def suspend(client: Client, names: tuple[str, ...], namespace: str) -> None:
    """Stop Jobs and free their resources, until they are resumed."""
    await _send(client, names, namespace, "AbortJob", "suspend")


@command.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@kubectl.namespace_option
@kubectl.with_client
async def resume(client: Client, names: tuple[str, ...], namespace: str) -> None:
    """Start suspended Jobs again, with new pods."""
    await _send(client, names, namespace, "ResumeJob", "resume")


@command.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@kubectl.namespace_option
@kubectl.with_client
async def delete(client: Client, names: tuple[str, ...], namespace: str) -> None:
    """Delete Jobs with all that they own."""
    for raw in await _fetch_all(client, names, namespace):
        name = raw["metadata"]["name"]
        await client.delete(JOB.path(namespace, name), raw["metadata"]["uid"])
        click.echo(f"job {name} deleted")


async def _fetch_all(client: Client, names: tuple[str, ...], namespace: str) -> list[Json]:
    """Check every name first, so that a mistake in one leaves all as they were."""
    return [await kubectl.fetch(client, JOB, name, namespace) for name in dict.fromkeys(names)]


async def _send(
    client: Client, names: tuple[str, ...], namespace: str, action: str, verb: str
) -> None:
    jobs = [_read(raw) for raw in await _fetch_all(client, names, namespace)]
    waiting = await client.items(COMMAND, namespace)
    # The phase says little about a Job that has yet to take an earlier Command.
    unsettled = {(command.get("target") or {}).get("uid") for command in waiting}
    for job in jobs:
        phase = job.status.state.phase
        if phase not in COMMAND_PHASES[action] and job.metadata.uid not in unsettled:
            raise UserError(f"cannot {verb} job {job.metadata.name}: it is {phase}")
    for job in jobs:
        await kubectl.send_command(client, JOB, job.metadata, action)
        click.echo(f"job {job.metadata.name} asked to {verb}")


def _read(raw: Json) -> Job:
    try:
        return Job.model_validate(raw)
    except ValidationError as error:
        name = raw["metadata"]["name"]
        raise UserError(f"job {name} is unreadable: {first_problem(error)}") from error


def _row(raw: Json) -> list[object]:
    place = [raw["metadata"]["namespace"], raw["metadata"]["name"]]
    try:
        job = _read(raw)
    except UserError:  # Stored under a laxer schema. It must not hide the others.
        return [*place, "-", "Unreadable", *"-" * (len(_COUNTS) + 4)]
    spec, status = job.spec, job.status
    counts = [getattr(status, count) for count in _COUNTS]
    age = printing.age(job.metadata.created)
    described = [spec.queue_name, status.state.phase, spec.minimum, spec.replicas]
    return [*place, *described, *counts, status.retry_count, age]


def _print_summary(job: Job) -> None:
    spec, state = job.spec, job.status.state
    fails_at = spec.retry_limit + job.status.ledger.excused_retries
    fields = {
        "Name": job.metadata.name,
        "Namespace": job.metadata.namespace,
        "Queue": spec.queue_name,
        "Scheduler": spec.scheduler_name,
        "Priority class": spec.priority_class_name,
        "Phase": state.phase,
        "Reason": state.reason,
        "Message": state.message,
        "Gang": f"{spec.minimum} of {spec.replicas} pods",
        "Retries": f"{job.status.retry_count} (fails at {fails_at})",
        "Plugins": ", ".join(spec.plugins),
        "Age": printing.age(job.metadata.created),
    }
    printing.print_fields(fields.items())


def _print_tasks(job: Job) -> None:
    rows = []
    for task in job.spec.tasks:
        counts = job.status.task_status_count.get(task.name)
        phases = [counts.phase.get(count.title(), 0) if counts else 0 for count in _COUNTS]
        rows.append([task.name, task.minimum, task.replicas, *phases])
    printing.print_section("Tasks", ["NAME", "MIN", "REPLICAS", *map(str.upper, _COUNTS)], rows)


def _print_pods(job: Job, pods: list[PodObject]) -> None:
    own = [p for p in pods if (owner := p.metadata.controller) and owner.uid == job.metadata.uid]
    # Those in trouble come first, since a large Job's list is cut short.
    own.sort(key=lambda p: (p.status.phase in ("Running", "Succeeded"), len(p.metadata.name)))
    rows: list[list[object]] = [
        [
            pod.metadata.name,
            "Terminating" if pod.metadata.deletion_timestamp else pod.status.phase,
            pod.spec.node_name or "<none>",
            printing.age(pod.metadata.created),
        ]
        for pod in own[:_PODS_SHOWN]
    ]
    printing.print_section("Pods", ["NAME", "PHASE", "NODE", "AGE"], rows)
    if len(own) > _PODS_SHOWN:
        click.echo(f"  and {len(own) - _PODS_SHOWN} more")


def _print_events(events: list[Json]) -> None:
    rows: list[list[object]] = []
    for event in sorted(events, key=lambda event: int(event["metadata"]["resourceVersion"])):
        stamp = event.get("lastTimestamp") or event["metadata"]["creationTimestamp"]
        age = printing.age(datetime.fromisoformat(stamp).timestamp())
        rows.append([event.get("type", ""), event.get("reason", ""), age, event.get("message", "")])
    printing.print_section("Events", ["TYPE", "REASON", "AGE", "MESSAGE"], rows)
