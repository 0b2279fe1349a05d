"""`job describe`."""

import click

from volcano_py.api import keys
from volcano_py.api.builtin import EVENT
from volcano_py.api.job import Job
from volcano_py.api.natural import natural
from volcano_py.api.pod import PodObject
from volcano_py.cli import kubectl, printing
from volcano_py.cli.attempts import print_attempts
from volcano_py.cli.jobs.any_job import POD_PHASES, AnyJob
from volcano_py.cli.jobs.finding import find_job
from volcano_py.cli.jobs.parameters import job_name
from volcano_py.explanation.subject import Subject
from volcano_py.kube.client import Client

_PODS_SHOWN = 50


@click.command()
@job_name
@kubectl.namespace_option
@kubectl.output_option
@kubectl.with_client
async def describe(client: Client, name: str, namespace: str, output: str | None) -> None:
    """Show a job with its tasks, pods, attempts and Events."""
    job = await find_job(client, name, namespace)
    if output:
        raw = job.raw or await client.get((await job.api_kind(client)).path_of(job.metadata.key))
        printing.print_data(raw, output)
        return
    own = job.volcano_job
    printing.print_fields([("Name", job.name), ("Namespace", namespace), ("Queue", job.queue)])
    printing.print_fields((_own_fields(job, own) if own else _foreign_fields(job)).items())
    printing.print_fields([("Age", printing.age(job.metadata.created))])
    if own:
        _print_tasks(own)
    _print_pods(await job.fetch_pods(client))
    recorders = [own] if own else job.pod_groups
    print_attempts([attempt for each in recorders for attempt in each.status.attempts or ()])
    about_job = f"involvedObject.uid={job.metadata.uid}"
    printing.print_events(await client.items(EVENT, namespace, fieldSelector=about_job))


def _own_fields(job: AnyJob, own: Job) -> dict[str, object]:
    spec, state = own.spec, own.status.state
    excused = own.status.ledger.excused_retries
    uncounted = f", since {excused} did not count" if excused else ""
    return {
        "Scheduler": spec.scheduler_name,
        "Priority class": spec.priority_class_name,
        "Phase": job.phase,
        "Reason": state.reason,
        "Message": state.message,
        "Gang": f"{spec.minimum} of {spec.replicas} pods",
        "Estimate": spec.running_estimate,
        "Time limit": own.metadata.annotations.get(keys.MAX_RUN_TIME),
        "Retries": f"{own.status.retry_count} (fails at {spec.retry_limit + excused}{uncounted})",
        "Plugins": ", ".join(spec.plugins),
    }


def _foreign_fields(job: AnyJob) -> dict[str, object]:
    subjects = (
        Subject(job.kind, gang.namespace, job.name, gang.key, gang.group, list(gang.pods.values()))
        for gang in job.gangs
    )
    reasons = (subject.known_reason for subject in subjects if job.phase == "Pending")
    return {
        "Kind": f"{job.kind} of {job.api_version}",
        "Phase": job.phase,
        "Message": next(filter(None, reasons), None),
        "Gang": f"{job.minimum} of {job.replicas} pods" if job.gangs else None,
        "PodGroups": ", ".join(group.metadata.name for group in job.pod_groups),
    }


def _print_tasks(job: Job) -> None:
    rows = []
    for task in job.spec.tasks:
        counts = job.status.task_status_count.get(task.name)
        phases = [counts.phase.get(phase, 0) if counts else 0 for phase in POD_PHASES]
        rows.append([task.name, task.minimum, task.replicas, *phases])
    printing.print_section("Tasks", ["NAME", "MIN", "REPLICAS", *map(str.upper, POD_PHASES)], rows)


def _print_pods(pods: list[PodObject]) -> None:
    # Those in trouble come first, since a large job's list is cut short.
    pods = sorted(
        pods, key=lambda p: (p.status.phase in ("Running", "Succeeded"), natural(p.metadata.name))
    )
    rows: list[list[object]] = [
        [
            pod.metadata.name,
            "Terminating" if pod.metadata.deletion_timestamp else pod.status.phase,
            pod.spec.node_name or "<none>",
            printing.age(pod.metadata.created),
        ]
        for pod in pods[:_PODS_SHOWN]
    ]
    printing.print_section("Pods", ["NAME", "PHASE", "NODE", "AGE"], rows)
    if len(pods) > _PODS_SHOWN:
        click.echo(f"  and {len(pods) - _PODS_SHOWN} more")
