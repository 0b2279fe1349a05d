"""Why something waits. Conditions, Events and metrics all render this one value."""

from dataclasses import dataclass
from enum import Enum, auto

from volcano_py.api.quantity import format_amount

_MAX_LENGTH = 2048  # It is written to every waiting pod, and can quote annotations and taints.


class Cause(Enum):
    """The kind of a refusal, which decides what could end the wait."""

    NODES = auto()
    """The cluster lacks room. Only this, or `more_nodes_help`, should make an autoscaler act."""
    QUOTA = auto()
    SHARE = auto()
    """Beyond the queue's fair share, so it may only borrow what others leave idle."""
    QUEUE = auto()
    """The queue is missing, closed or broken."""
    MEMBERS = auto()
    ROLE_MEMBERS = auto()
    UNSUPPORTED = auto()
    ERROR = auto()


@dataclass(frozen=True, slots=True)
class Refusal:
    """Why a gang or a pod waits. `str()` of it is the message that users see.

    With a `resource`, that reads: "needs 16 nvidia.com/gpu, queue/research has 8 left".
    """

    cause: Cause
    detail: str = ""
    scope: str = "cluster"
    """Such as `queue/research`."""
    resource: str = ""
    needed: int = 0
    available: int = 0
    nodes: tuple[tuple[str, int], ...] = ()
    """How many nodes each reason rules out."""
    eviction_helps: bool = False
    more_nodes_help: bool = False
    """Set if a larger cluster would end a refusal for quota."""

    def __str__(self) -> str:
        parts = [self.detail] if self.detail else []
        if self.resource:
            needed = format_amount(self.resource, self.needed)
            available = format_amount(self.resource, max(self.available, 0))
            parts.append(f"needs {needed} {self.resource}, {self.scope} has {available} left")
        if self.nodes:
            parts.append(", ".join(f"{count} {reason}" for reason, count in self.nodes))
        text = ": ".join(parts)
        return text if len(text) <= _MAX_LENGTH else f"{text[: _MAX_LENGTH - 3]}..."
