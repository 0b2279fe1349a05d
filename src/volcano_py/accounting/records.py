"""Turns UsageRecords into usage, and usage into their entries."""

from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

from pydantic import ValidationError

from volcano_py.accounting.usage import HOUR_FIELDS, Account, Hours, Usage
from volcano_py.api.base import Json, object_key
from volcano_py.api.budget import period_of
from volcano_py.api.usage_record import (
    FORMAT_VERSION,
    MONTH_LABEL,
    ROLE_LABEL,
    UsageRecord,
)
from volcano_py.errors import UserError, first_problem

_STORED_DIGITS = 9
_MAX_MONTHS_NAMED = 24


class UnreadableRecord(UserError):
    """It is damaged, or from a later release."""


class Reading(NamedTuple):
    usage: list[Usage]
    problems: list[str]
    """One line for each record that had to be left out."""


def read_record(raw: Json) -> UsageRecord:
    metadata, spec = raw["metadata"], raw.get("spec")
    name = f"UsageRecord {object_key(metadata.get('namespace', ''), metadata['name'])}"
    version = spec.get("version") if isinstance(spec, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UnreadableRecord(
            f"{name} has version {version}, and this release reads up to {FORMAT_VERSION}"
        )
    try:
        return UsageRecord.model_validate(raw)
    except ValidationError as error:
        raise UnreadableRecord(f"{name} is damaged: {first_problem(error)}") from error


def usage_in(record: UsageRecord) -> list[Usage]:
    return [
        Usage(
            entry.day,
            Account(entry.namespace, entry.queue, entry.model, entry.ancestors),
            Hours(entry.accelerator_hours, entry.borrowed_hours, entry.lost_hours, entry.cpu_hours),
        )
        for entry in record.spec.entries
    ]


def read_usage(records: Iterable[Json], since: date, until: date, namespace: str = "") -> Reading:
    """The usage from `since` to `until`, both included. Give ledgers or statements, never both."""
    reading = Reading([], [])
    for raw in records:
        try:
            found = usage_in(read_record(raw))
        except UnreadableRecord as error:
            reading.problems.append(str(error))
            continue
        reading.usage.extend(
            each
            for each in found
            if since <= each.day <= until and namespace in ("", each.account.namespace)
        )
    return reading


def entry_of(usage: Usage) -> Json:
    """Without the fields that are empty or zero, which would double a record's size."""
    hours = (round(amount, _STORED_DIGITS) for amount in usage.hours)
    optional = [
        ("model", usage.account.model),
        ("ancestors", list(usage.account.ancestors)),
        *zip(HOUR_FIELDS, hours, strict=True),
    ]
    return {
        "day": str(usage.day),
        "namespace": usage.account.namespace,
        "queue": usage.account.queue,
        **{name: value for name, value in optional if value},
    }


def month_of(day: date) -> str:
    return day.isoformat()[:7]


def selector(role: str, since: date, until: date) -> str:
    """A label selector for the ledgers or statements that may hold any of these days."""
    if (until - since).days > 31 * _MAX_MONTHS_NAMED:
        return f"{ROLE_LABEL}={role}"
    return f"{ROLE_LABEL}={role},{MONTH_LABEL} in ({','.join(months_from(since, until))})"


def months_from(since: date, until: date) -> list[str]:
    months = [month_of(since)]
    while months[-1] < month_of(until):
        since = period_of(since, "month")[1]
        months.append(month_of(since))
    return months
