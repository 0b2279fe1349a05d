"""Writes each attempt into the status of its PodGroup and Job, and to the log once it has ended."""

import logging
from functools import partial
from http import HTTPStatus
from typing import Any

from volcano_py.api.attempt import Attempt, with_attempts
from volcano_py.api.base import Json, object_key
from volcano_py.api.job import JOB
from volcano_py.api.kinds import Kind
from volcano_py.api.podgroup import POD_GROUP, PodGroup
from volcano_py.kube.client import ApiError
from volcano_py.kube.context import Context
from volcano_py.runtime.accounting.runs import TrackedRun

_TRIES = 5

log = logging.getLogger("volcano_py.attempts")
log.setLevel(logging.INFO)  # A site's records must not depend on --log-level.


class AttemptWriter:
    """It uses the writer's last lane, so history never delays a bind or a phase."""

    def __init__(self, context: Context) -> None:
        self._client = context.client
        self._lane = context.writer.events

    def log(self, run: TrackedRun) -> None:
        log.info("attempt finished", extra={"attempt": run.log_record()})

    def save(self, run: TrackedRun) -> None:
        gang, owner, attempt = run.gang, run.owner, run.attempt()
        if gang.group:
            write = partial(self._save_in_group, run, gang.group.metadata.uid, attempt)
            self._lane.submit((gang.group.metadata.uid, attempt.started_at), write)
        if owner and JOB.is_kind_of(owner):
            key = object_key(gang.namespace, owner.name)
            write = partial(self._save_in, JOB, key, owner.uid, attempt, None)
            self._lane.submit((owner.uid, attempt.started_at), write)

    async def _save_in_group(self, run: TrackedRun, uid: str, attempt: Attempt) -> None:
        if cached := run.gang.group:
            await self._save_in(POD_GROUP, run.gang.key, uid, attempt, cached)

    async def _save_in(
        self, kind: Kind[Any], key: str, uid: str, attempt: Attempt, cached: PodGroup | None
    ) -> None:
        """Others write this status too, so the patch names the version that it adds to."""
        for _ in range(_TRIES):
            seen: Any = cached or await self._read(kind, key)
            if seen is None or seen.metadata.uid != uid:
                return
            stored = seen.status.attempts or ()
            if (attempts := with_attempts(stored, [attempt])) == stored:
                return
            patch = {
                "metadata": {"resourceVersion": seen.metadata.resource_version},
                "status": {"attempts": [_wire(each) for each in attempts]},
            }
            try:
                await self._client.patch(kind.path_of(key, "status" if kind is JOB else ""), patch)
                return
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT:
                    raise
            cached = None
        raise ApiError(0, f"{kind.name} {key} keeps changing")  # The lane tries again later.

    async def _read(self, kind: Kind[Any], key: str) -> Any:
        raw = await self._client.look_up(kind, key)
        return raw and kind.model.model_validate(raw)


def _wire(attempt: Attempt) -> Json:
    fields = attempt.model_dump(mode="json", by_alias=True)
    return {name: value for name, value in fields.items() if value not in (None, "")}
