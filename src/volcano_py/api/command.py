"""Command: a request to act on a Job or a Queue, consumed by deletion."""

from pydantic import Field

from volcano_py.api.base import Object, OwnerReference
from volcano_py.api.kinds import Definition, Kind


class Command(Object):
    """Asks for one action on a Job or a Queue. It is deleted when it is taken."""

    action: str = Field("", description="Such as AbortJob, ResumeJob, OpenQueue or CloseQueue.")
    target: OwnerReference | None = Field(None, description="The object to act on.")
    reason: str = ""
    message: str = ""


COMMAND = Kind(
    "bus.volcano.sh/v1alpha1",
    "Command",
    "commands",
    Command,
    definition=Definition(status_subresource=False),
)
