"""NamespaceQueue: a queue that a tenant manages, inside what a Queue grants its namespace."""

from typing import Literal

from pydantic import Field

from volcano_py.api.allotment_rules import allotment_rules
from volcano_py.api.base import Model, Object, Timestamp, rules, stored
from volcano_py.api.kinds import AGE, Column, Definition, Kind
from volcano_py.api.queue import DEFAULT_QUEUE, ROOT_QUEUE, Allotment, QueueStatus

FEATURE_GATE = "NamespaceQueue"

IN_CLUSTER = "cluster/"
IN_NAMESPACE = "namespace/"
_DEFAULT_PARENT = IN_CLUSTER + DEFAULT_QUEUE


class NamespaceQueueSpec(Allotment):
    """What the queue may use of its parent's share."""

    model_config = allotment_rules()

    parent: str = stored(
        _DEFAULT_PARENT,
        max_length=261,
        description="A NamespaceQueue in this namespace, or cluster/<name> for a Queue.",
    )
    state: Literal["Open", "Closed"] = stored("Open", description="Closed takes no new work.")


class Condition(Model):
    type: str = ""
    status: str = ""
    observed_generation: int = 0
    last_transition_time: Timestamp | None = None
    reason: str = ""
    message: str = ""


class NamespaceQueueStatus(QueueStatus):
    conditions: tuple[Condition, ...] = ()


class NamespaceQueue(Object):
    """A queue that a tenant manages, inside what a Queue grants its namespace."""

    model_config = rules(
        (
            "!has(self.spec) || !has(oldSelf.spec) || self.spec.parent == oldSelf.spec.parent"
            " || !has(oldSelf.status) || !has(oldSelf.status.state)"
            " || oldSelf.status.state == 'Closed'",
            "the parent can change only once the queue is Closed and drained",
        )
    )

    spec: NamespaceQueueSpec = Field(default_factory=NamespaceQueueSpec)
    status: NamespaceQueueStatus = Field(default_factory=NamespaceQueueStatus)

    @property
    def ready(self) -> bool:
        """Whether the spec as it stands has been found Ready."""
        wanted = ("Ready", "True", self.metadata.generation)
        return any(
            (c.type, c.status, c.observed_generation) == wanted for c in self.status.conditions
        )


NAMESPACE_QUEUE = Kind(
    "scheduling.volcano.sh/v1beta1",
    "NamespaceQueue",
    "namespacequeues",
    NamespaceQueue,
    definition=Definition(
        short_names=("nq",),
        columns=(Column("PARENT", ".spec.parent"), Column("STATE", ".status.state"), AGE),
    ),
)


def queue_identity(namespace: str, reference: str) -> str:
    """Give the key of the queue that a workload names. A malformed name comes back in quotes."""
    if reference.startswith(IN_NAMESPACE):
        return f"{namespace}/{reference.removeprefix(IN_NAMESPACE)}"
    if reference.startswith(f"{namespace}/") and not reference.startswith(IN_CLUSTER):
        return reference
    # As it stands, it could be the key of another namespace's queue.
    return f"'{reference}'" if "/" in reference else reference or DEFAULT_QUEUE


def parent_identity(namespace: str, reference: str) -> str | None:
    """Give the key of a NamespaceQueue's parent, or None if the reference can have none."""
    place, slash, name = (reference or _DEFAULT_PARENT).rpartition("/")
    if place + slash == IN_CLUSTER:
        return None if name in ("", ROOT_QUEUE) else name
    in_own_namespace = place + slash in ("", IN_NAMESPACE, f"{namespace}/")
    return f"{namespace}/{name}" if name and in_own_namespace else None
