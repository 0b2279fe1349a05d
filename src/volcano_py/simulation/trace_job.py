"""One job of a trace."""

from typing import NamedTuple

MAX_PODS = 10_000
MAX_GPUS = 1024
"""Of one pod."""
MAX_SECONDS = 3e9  # A century.


class TraceJob(NamedTuple):
    """Times are whole seconds, as in Kubernetes, and amounts are those of each pod."""

    submit: int
    duration: int
    pods: int
    gpus: int
    tenant: str = "default"
    priority: int = 0
    estimate: int = 0
    """Zero if it has none."""
    millicores: int | None = None
    mebibytes: int | None = None
    models: tuple[str, ...] = ()
    """The GPU models that it may run on. Empty is any."""
    user: str = ""
    name: str = ""

    @property
    def size(self) -> int:
        return self.pods * self.gpus
