"""UsageRecord: accelerator-hours and CPU-hours that have been used.

The *ledger* is one record for each day, in the scheduler's own namespace, with the hours of all
namespaces. Each namespace also gets a *statement* for each month: a copy of its own hours, which
its members may read. Deleting a statement, or its namespace, changes nothing in the ledger.
"""

from datetime import date
from typing import Annotated, TypeAlias

from pydantic import Field

from volcano_py.api.base import Model, Object, Timestamp
from volcano_py.api.kinds import AGE, Column, Definition, Kind

GROUP = "accounting.volcano-py.io"
FORMAT_VERSION = 1

ROLE_LABEL = f"{GROUP}/role"
LEDGER = "ledger"
STATEMENT = "statement"
MONTH_LABEL = f"{GROUP}/month"
"""Such as 2026-03."""
WRITER_LABEL = f"{GROUP}/writer"
"""`default`, or the name of a scheduler that runs beside the default one."""
POD_VERSION_ANNOTATION = f"{GROUP}/pod-version"
"""On a page of the ledger, a resource version of pods from just before its `billedUntil`."""

_Hours: TypeAlias = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class UsageEntry(Model):
    """What one namespace used in one queue on one day, of one accelerator model."""

    day: date = Field(description="In UTC.")
    namespace: str
    queue: str
    ancestors: tuple[str, ...] = Field((), description="The queues above it then, without root.")
    model: str = Field("", description="Unset for pods without accelerators.")
    accelerator_hours: _Hours = 0
    borrowed_hours: _Hours = Field(0, description="Accelerator-hours beyond the queue's share.")
    lost_hours: _Hours = Field(0, description="Accelerator-hours lost to evictions and faults.")
    cpu_hours: _Hours = 0


class UsageRecordSpec(Model):
    version: int = Field(ge=1, description="Of this format. A later one is left alone.")
    billed_until: Timestamp | None = Field(None, description="Later use is not in it yet.")
    entries: tuple[UsageEntry, ...] = ()


class UsageRecord(Object):
    """Accelerator-hours and CPU-hours that have been used. Only the scheduler writes it."""

    spec: UsageRecordSpec


USAGE_RECORD = Kind(
    f"{GROUP}/v1alpha1",
    "UsageRecord",
    "usagerecords",
    UsageRecord,
    definition=Definition(
        columns=(Column("BILLED UNTIL", ".spec.billedUntil"), AGE), status_subresource=False
    ),
)
