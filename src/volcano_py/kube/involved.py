"""Names the object that an Event or a fault is about."""

from typing import Any, NamedTuple

from volcano_py.api.kinds import Kind


class InvolvedObject(NamedTuple):
    """The object that an Event is about."""

    kind: Kind[Any]
    key: str
    uid: str
