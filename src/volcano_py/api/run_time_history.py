"""RunTimeHistory: what the plugin `learned-run-times` has learned, kept for the next leader."""

from typing import Annotated

from pydantic import Field

from volcano_py.api.base import Model, Object
from volcano_py.api.kinds import AGE, Definition, Kind
from volcano_py.api.usage_record import GROUP

FORMAT_VERSION = 1
MAX_KINDS = 2048
MAX_SAMPLES = 16
MAX_SECONDS = 365 * 86400


class KindOfJob(Model):
    id: str = Field(description="A hash of the owner and the name pattern, with or without size.")
    seconds: tuple[Annotated[int, Field(ge=1, le=MAX_SECONDS)], ...] = Field(
        description="How long its last runs took, oldest first."
    )


class RunTimeHistorySpec(Model):
    version: int = Field(ge=1, description="Of this format. A later one is left alone.")
    kinds: tuple[KindOfJob, ...] = Field((), description="The one that ran last comes last.")


class RunTimeHistory(Object):
    """How long each kind of job has lately run. Only the scheduler writes it."""

    spec: RunTimeHistorySpec


RUN_TIME_HISTORY = Kind(
    f"{GROUP}/v1alpha1",
    "RunTimeHistory",
    "runtimehistories",
    RunTimeHistory,
    definition=Definition(columns=(AGE,), status_subresource=False),
)
