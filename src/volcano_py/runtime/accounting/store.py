"""The requests for UsageRecords: the ledger's pages, the namespaces' statements, and retention."""

import asyncio
import logging
from dataclasses import replace
from datetime import date
from http import HTTPStatus

from volcano_py import metrics
from volcano_py.accounting.ledger import Page, UsageLedger
from volcano_py.accounting.records import (
    UnreadableRecord,
    entry_of,
    month_of,
    months_from,
    read_record,
    selector,
    usage_in,
)
from volcano_py.accounting.usage import Usage
from volcano_py.api.base import Json
from volcano_py.api.usage_record import (
    FORMAT_VERSION,
    LEDGER,
    MONTH_LABEL,
    POD_VERSION_ANNOTATION,
    ROLE_LABEL,
    STATEMENT,
    USAGE_RECORD,
    WRITER_LABEL,
)
from volcano_py.kube.client import ApiError
from volcano_py.kube.context import Context
from volcano_py.kube.involved import InvolvedObject
from volcano_py.kube.usage import list_records

log = logging.getLogger(__name__)


class UsageStore:
    """Every write names the version that it replaces, and no unreadable record is touched."""

    def __init__(self, context: Context, writer: str) -> None:
        self._client = context.client
        self._events = context.events
        self._home = context.client.credentials.namespace
        self._writer = writer
        self._reported: set[str] = set()

    async def load(self, since: date, until: date) -> UsageLedger:
        ledger = UsageLedger(self._writer)
        wanted = selector(LEDGER, since, until)
        for raw in await list_records(self._client, self._home, wanted):
            ledger.read(raw)
            if problem := ledger.unreadable.get(raw["metadata"]["name"]):
                self._report(raw, problem)
            await asyncio.sleep(0)  # A page takes milliseconds to read, and binds must go on.
        return ledger

    async def save_page(self, page: Page) -> Page:
        metadata = self._metadata(self._home, page.name, LEDGER, page.day)
        metadata["annotations"] = {POD_VERSION_ANNOTATION: str(page.pod_version)}
        stored = await self._put(metadata, page.resource_version, page.spec())
        return replace(page, resource_version=stored["metadata"]["resourceVersion"])

    async def save_statement(self, namespace: str, month: date, usage: list[Usage]) -> None:
        """Replace what the statement says of these days, and keep its entries for other days."""
        name = f"{STATEMENT}-{month_of(month)}-{self._writer}"
        raw = await self._client.find(USAGE_RECORD.path(namespace, name))
        try:
            stored = usage_in(read_record(raw)) if raw else []
        except UnreadableRecord as error:
            assert raw
            self._report(raw, str(error))
            return
        days = {each.day for each in usage}
        kept = [each for each in stored if each.day not in days]
        spec = {"version": FORMAT_VERSION, "entries": list(map(entry_of, sorted(kept + usage)))}
        if raw and raw["spec"] == spec:
            return
        metadata = self._metadata(namespace, name, STATEMENT, month)
        try:
            await self._put(metadata, raw["metadata"]["resourceVersion"] if raw else "", spec)
        except ApiError as error:
            gone = error.status == HTTPStatus.NOT_FOUND or "being terminated" in str(error)
            if not gone:  # A deleted namespace's hours are in the ledger.
                raise

    async def delete_before(self, day: date, today: date) -> None:
        """Delete the records of the months that had ended by that day."""
        first_kept, kept = month_of(day), ",".join(months_from(day, today))
        ours = f"{WRITER_LABEL}={self._writer},{MONTH_LABEL} notin ({kept})"
        for raw in await list_records(self._client, "", ours):
            metadata = raw["metadata"]
            if metadata["labels"].get(MONTH_LABEL, first_kept) >= first_kept:
                continue
            try:
                read_record(raw)
            except UnreadableRecord as error:
                self._report(raw, str(error))
                continue
            path = USAGE_RECORD.path(metadata["namespace"], metadata["name"])
            await self._client.delete(path, metadata["uid"])

    def _metadata(self, namespace: str, name: str, role: str, day: date) -> Json:
        labels = {ROLE_LABEL: role, MONTH_LABEL: month_of(day), WRITER_LABEL: self._writer}
        return {"namespace": namespace, "name": name, "labels": labels}

    async def _put(self, metadata: Json, resource_version: str, spec: Json) -> Json:
        if not resource_version:
            return await self._client.create(USAGE_RECORD, {"metadata": metadata, "spec": spec})
        path = USAGE_RECORD.path(metadata["namespace"], metadata["name"])
        versioned = metadata | {"resourceVersion": resource_version}
        return await self._client.patch(path, {"metadata": versioned, "spec": spec})

    def _report(self, raw: Json, problem: str) -> None:
        if problem not in self._reported:
            self._reported.add(problem)
            log.warning("%s; it is left alone, and its hours are not counted", problem)
            metrics.UNREADABLE_OBJECTS.labels(str(USAGE_RECORD)).inc()
            metadata = raw["metadata"]
            key = f"{metadata['namespace']}/{metadata['name']}"
            subject = InvolvedObject(USAGE_RECORD, key, metadata["uid"])
            self._events.warning(subject, "Unreadable", problem)
