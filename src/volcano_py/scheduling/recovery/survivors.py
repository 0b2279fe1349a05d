"""Releases what is left of a gang that lost a member with its node, and is not whole again in time.

`repair` acts on a gang whose replacements wait for room. After a lost node there may be no
replacement at all: the old pod keeps the name, or has no controller. Nothing else would then tell
this gang from one that is being scaled down, so the loss is kept as an annotation on its PodGroup.
"""

from typing import NamedTuple

from volcano_py.api.base import Object, read_time
from volcano_py.api.outage import MEMBER_LOST, MEMBER_LOST_AT
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.holds import Purpose
from volcano_py.cluster.pods.pod import State
from volcano_py.scheduling.plan import Plan, Steps
from volcano_py.scheduling.session import Session


class Loss(NamedTuple):
    """When and how a gang lost a member, as its PodGroup records it."""

    message: str
    at: float

    @classmethod
    def of_gang(cls, gang: Gang) -> "Loss | None":
        return cls.of(group.object) if (group := gang.definition) else None

    @classmethod
    def of(cls, group: Object | None) -> "Loss | None":
        annotations = group.metadata.annotations if group else {}
        if MEMBER_LOST not in annotations:
            return None
        at = read_time(annotations.get(MEMBER_LOST_AT))
        return None if at is None else cls(annotations[MEMBER_LOST], at)


def is_stranded(gang: Gang) -> bool:
    """Whether the gang holds room while it is short of members."""
    return bool(gang.active) and not gang.intact


class Survivors:
    """Follows the gangs that have a loss on record, so that a session looks at no others."""

    def __init__(self, cluster: Cluster) -> None:
        self.losses: dict[Gang, Loss] = {}
        cluster.gangs.followers[Survivors] = self._note
        for gang in cluster.gangs:
            self._note(gang)

    def _note(self, gang: Gang) -> None:
        if loss := Loss.of_gang(gang):
            self.losses[gang] = loss
        elif self.losses:
            self.losses.pop(gang, None)

    def release(self, session: Session) -> Steps[None]:
        arguments = session.arguments["allocate"]
        if not (self.losses and arguments.node_lost_enable):
            return
        for gang, loss in sorted(self.losses.items(), key=lambda item: item[0].key):
            due = session.now >= loss.at + arguments.gang_repair_seconds
            if due and gang.ours and is_stranded(gang):
                with session.cluster.faults.catching(gang):
                    if plan := _release(session, gang, loss):
                        yield plan


def _release(session: Session, gang: Gang, loss: Loss) -> Plan | None:
    """`preemptable: false` is no shield here: it protects work, and this gang can do none."""
    if gang.counts[State.BINDING] or session.cluster.holds.of(gang, Purpose.NOMINATION):
        return None  # It is about to be whole.
    pods, policy = gang.stranded(), session.policy
    vetoed = any(policy.vetoes(gang, pod) for pod in pods)
    if not pods or vetoed or not policy.may_disrupt(pods):
        return None
    message = f"its gang stayed below its minimum and was released: {loss.message}"
    return Plan(gang.key, evictions=tuple(session.evict(pod, "release", message) for pod in pods))
