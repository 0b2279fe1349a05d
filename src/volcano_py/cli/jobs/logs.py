"""`job logs`."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import click

from volcano_py.api import keys
from volcano_py.api.natural import natural
from volcano_py.api.pod import POD, PodObject
from volcano_py.cli import kubectl, printing
from volcano_py.cli.jobs.any_job import SUSPENDED, AnyJob
from volcano_py.cli.jobs.finding import find_again, find_job
from volcano_py.cli.jobs.parameters import job_name
from volcano_py.cli.jobs.wait import ENDED, POLL_SECONDS
from volcano_py.errors import UserError, suggest
from volcano_py.kube.client import ApiError, Client

_MAX_FOLLOWED = 512  # Each takes a connection, and a process may often open only 1,024.


class _Log(NamedTuple):
    """One run of one container."""

    pod: str
    uid: str
    container: str
    restarts: int
    label: str


@click.command()
@job_name
@click.option("-f", "--follow", is_flag=True, help="Wait for pods, and go on until the job ends.")
@click.option("--tail", type=click.IntRange(0), metavar="LINES", help="Only each log's last lines.")
@click.option("--task", metavar="NAME", help="Only the pods of this task.")
@click.option("-c", "--container", metavar="NAME", help="Else all but the init containers.")
@kubectl.namespace_option
@kubectl.with_client
async def logs(
    client: Client,
    name: str,
    follow: bool,
    tail: int | None,
    task: str | None,
    container: str | None,
    namespace: str,
) -> None:
    """Print the logs of all of a job's pods, each line after its pod's name."""
    job = await find_job(client, name, namespace)
    if task and (own := job.volcano_job) and task not in own.spec.tasks_by_name:
        raise UserError(
            f"{job.title} has no task {task!r}; {suggest(task, own.spec.tasks_by_name)}"
        )
    printer = _Printer(client, namespace, task, container)
    options = {} if tail is None else {"tailLines": str(tail)}
    if follow:
        if job.phase in ("Pending", SUSPENDED):
            printing.warn(f"{job.title} is {job.phase}; waiting for its pods to start")
        await printer.follow(job, options)
    else:
        for log in await printer.new_logs(job):
            await printer.print(log, options)
    if not printer.seen:
        raise UserError(f"{job.title} has no pod that has started; see `volcano-py job describe`")
    if printer.failures:
        raise UserError(f"{printer.failures} of {len(printer.seen)} logs could not be read in full")


class _Printer:
    def __init__(
        self, client: Client, namespace: str, task: str | None, container: str | None
    ) -> None:
        self.seen: set[_Log] = set()
        self.failures = 0
        self._client, self._namespace = client, namespace
        self._task, self._container = task, container

    async def follow(self, job: AnyJob, options: dict[str, str]) -> None:
        """Also the pods that a restart, a resume or a resize brings."""
        running: set[asyncio.Task[None]] = set()
        current: AnyJob | None = job
        async with asyncio.TaskGroup() as tasks:
            while current:
                logs = await self.new_logs(current)
                running = {each for each in running if not each.done()}
                if len(running) + len(logs) > _MAX_FOLLOWED:
                    raise UserError(f"at most {_MAX_FOLLOWED} logs can be followed; try --task")
                params = options | {"follow": "true"}
                running |= {tasks.create_task(self.print(log, params)) for log in logs}
                if current.phase in ENDED:
                    return
                options = {}  # All that a later pod writes is new.
                await asyncio.sleep(POLL_SECONDS)
                current = await find_again(self._client, current)

    async def new_logs(self, job: AnyJob) -> list[_Log]:
        pods = sorted(await job.fetch_pods(self._client), key=lambda p: natural(p.metadata.name))
        if self._task:
            pods = [pod for pod in pods if pod.metadata.labels.get(keys.TASK_SPEC) == self._task]
        known = {c.name for pod in pods for c in (*pod.spec.init_containers, *pod.spec.containers)}
        if known and (name := self._container) and name not in known:
            raise UserError(f"{job.title} has no container {name!r}; {suggest(name, known)}")
        logs = [log for pod in pods for log in self._logs_of(pod) if log not in self.seen]
        self.seen.update(logs)
        return logs

    async def print(self, log: _Log, options: dict[str, str]) -> None:
        """A log that cannot be read, as on a dead node, does not keep back the others."""
        path, prefix = POD.path(self._namespace, log.pod, "log"), f"[{log.label}] ".encode()
        stream = self._client.stream(path, options | {"container": log.container}, None, text=True)
        try:
            async with contextlib.aclosing(stream) as batches:
                async for lines in batches:
                    click.echo(b"".join(prefix + line + b"\n" for line in lines), nl=False)
        except ApiError as error:
            self.failures += 1
            printing.warn(f"Cannot read the log of {log.label}: {error}")

    def _logs_of(self, pod: PodObject) -> Iterator[_Log]:
        status, name = pod.status, pod.metadata.name
        wanted = [self._container] if self._container else [c.name for c in pod.spec.containers]
        for each in (*status.init_container_statuses, *status.container_statuses):
            started = each.restart_count or not (each.state and each.state.waiting)
            if each.name in wanted and started:
                label = f"{name}/{each.name}" if len(wanted) > 1 else name
                yield _Log(name, pod.metadata.uid, each.name, each.restart_count, label)
