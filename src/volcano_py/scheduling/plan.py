"""What a session decides."""

from collections.abc import Generator
from typing import NamedTuple, TypeAlias, TypeVar

from volcano_py.api import keys


class Bind(NamedTuple):
    pod: str
    uid: str
    node: str
    annotations: tuple[tuple[str, str], ...] = ()
    """The API server adds them to the pod as it binds it."""


class Evict(NamedTuple):
    pod: str
    uid: str
    message: str
    action: str
    group: tuple[str, str] | None
    """The key and UID of the pod's PodGroup."""
    preemptor: str = ""
    """The job that gets the room, as its user knows it."""


class Plan(NamedTuple):
    """One gang's step, already counted in the cache. Carry out all of it."""

    gang: str
    binds: tuple[Bind, ...] = ()
    evictions: tuple[Evict, ...] = ()
    nominations: tuple[Bind, ...] = ()
    """Where pods will be bound once the evicted ones have gone."""
    preparations: tuple[object, ...] = ()
    """What the supplies need written before any pod binds."""
    delayed: bool = False
    """Whether the binds must then wait for others, such as a volume's provisioner."""
    leads: bool = False
    """Whether the gang's later plans rest on this one, and so must not bind before it."""
    queue: str = ""
    """The queue that pays for the binds, if any does."""

    def annotated_binds(self) -> tuple[Bind, ...]:
        """Each pod records its queue, which then outlasts its PodGroup and this process."""
        note = ((keys.PLACED_IN, self.queue),) if self.queue else ()
        return tuple(Bind(b.pod, b.uid, b.node, b.annotations + note) for b in self.binds)


_T = TypeVar("_T")

Steps: TypeAlias = Generator[Plan | None, None, _T]
"""Work that yields its plans, and None wherever its caller may pause. Closing it is safe."""


def finish(steps: Steps[_T]) -> _T:
    """Run work that makes no plans to its end, for a caller that has no need to pause."""
    try:
        while True:
            next(steps)
    except StopIteration as end:
        result: _T = end.value
        return result
