"""The Commands that wait for Jobs.

One is deleted only after the Job's status names it as taken, so it runs exactly once.
"""

from collections.abc import Callable

from volcano_py.api.base import object_key
from volcano_py.api.command import COMMAND, Command
from volcano_py.api.job import JOB, Job
from volcano_py.controllers.job.pod_index import names_a_job
from volcano_py.kube.context import Context
from volcano_py.kube.watches import Store


class Commands:
    def __init__(self, context: Context, wake: Callable[[str], None]) -> None:
        self._client = context.client
        self._wake = wake
        self._by_job: dict[str, dict[str, Command]] = {}
        Store(context.watches, COMMAND, self._on_change, _is_for_a_job)

    def _on_change(self, old: Command | None, new: Command | None) -> None:
        if old:
            key = _job_key(old)
            del self._by_job[key][old.metadata.name]
            if not self._by_job[key]:
                del self._by_job[key]
            self._wake(key)
        if new:
            self._by_job.setdefault(_job_key(new), {})[new.metadata.name] = new
            self._wake(_job_key(new))

    def wait_for(self, key: str) -> bool:
        return key in self._by_job

    async def next_for(self, key: str, job: Job | None) -> Command | None:
        """Give the oldest, unless one must be deleted first: it is taken, or its Job is gone."""
        taken = job.status.ledger.last_command if job else ""
        command = min(
            self._by_job.get(key, {}).values(),
            key=lambda c: (c.metadata.uid != taken, int(c.metadata.resource_version)),
            default=None,
        )
        if command is None:
            return None
        if job and _aims_at(command, job.metadata.uid):
            if command.metadata.uid != taken:
                return command
        else:
            live = await self._client.look_up(JOB, key)
            if live and _aims_at(command, live["metadata"].get("uid", "")):
                return None  # It has overtaken its Job, which the watch will bring.
        await self._client.delete(COMMAND.path_of(command.metadata.key), command.metadata.uid)
        return None


def _is_for_a_job(command: Command) -> bool:
    return names_a_job(command.target) and not command.metadata.deletion_timestamp


def _aims_at(command: Command, uid: str) -> bool:
    return command.target is not None and command.target.uid in ("", uid)


def _job_key(command: Command) -> str:
    assert command.target
    return object_key(command.metadata.namespace, command.target.name)
