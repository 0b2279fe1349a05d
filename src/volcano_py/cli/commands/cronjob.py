import time

import click

from volcano_py.api.base import rfc3339
from volcano_py.api.cronjob import CRON_JOB, CronJob
from volcano_py.cli import kubectl, printing
from volcano_py.cli.workloads import View, add_verbs
from volcano_py.controllers.cronjob.schedule import parse_schedule
from volcano_py.errors import UserError
from volcano_py.kube.client import Client


@click.group("cronjob")
def command() -> None:
    """Create, inspect and suspend Volcano CronJobs."""


@command.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@kubectl.namespace_option
@kubectl.with_client
async def suspend(client: Client, names: tuple[str, ...], namespace: str) -> None:
    """Make no more Jobs until resumed. Those that exist go on."""
    await _set_suspend(client, names, namespace, suspended=True)


@command.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@kubectl.namespace_option
@kubectl.with_client
async def resume(client: Client, names: tuple[str, ...], namespace: str) -> None:
    """Make Jobs again, first for the latest slot that was missed."""
    await _set_suspend(client, names, namespace, suspended=False)


async def _set_suspend(
    client: Client, names: tuple[str, ...], namespace: str, *, suspended: bool
) -> None:
    for raw in await kubectl.fetch_all(client, CRON_JOB, names, namespace):
        name = raw["metadata"]["name"]
        await client.patch(CRON_JOB.path(namespace, name), {"spec": {"suspend": suspended}})
        click.echo(f"cronjob {name} {'suspended' if suspended else 'resumed'}")


def _next_slot(cron_job: CronJob) -> str:
    if cron_job.spec.suspend:
        return "suspended"
    try:
        schedule = parse_schedule(cron_job.spec.schedule, cron_job.spec.time_zone)
    except UserError:
        return "invalid"
    slot = schedule.upcoming(cron_job.done_until, time.time())
    return "never" if slot is None else rfc3339(slot)


def _row(cron_job: CronJob) -> list[object]:
    spec, status = cron_job.spec, cron_job.status
    times = [status.last_schedule_time or "-", _next_slot(cron_job)]
    return [
        spec.schedule,
        spec.time_zone or "UTC",
        len(status.active),
        *times,
        status.reason or "-",
    ]


def _print_details(cron_job: CronJob) -> None:
    spec, status = cron_job.spec, cron_job.status
    deadline = spec.starting_deadline_seconds
    kept = spec.successful_jobs_history_limit, spec.failed_jobs_history_limit
    fields = {
        "Schedule": spec.schedule,
        "Time zone": spec.time_zone or "UTC",
        "Concurrency": spec.concurrency_policy,
        "Deadline": None if deadline is None else f"{deadline}s",
        "History": "{} completed, {} failed".format(*kept),
        "Last slot": status.last_schedule_time,
        "Next slot": _next_slot(cron_job),
        "Last success": status.last_successful_time,
        "Active Jobs": ", ".join(job.name for job in status.active) or "<none>",
        "Reason": status.reason,
        "Message": status.message,
    }
    printing.print_fields(fields.items())


_COLUMNS = ("SCHEDULE", "TIMEZONE", "ACTIVE", "LAST", "NEXT", "REASON")
add_verbs(command, View(CRON_JOB, _COLUMNS, _row, _print_details))
