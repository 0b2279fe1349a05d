"""What Kubernetes' node lifecycle controller writes about a node whose kubelet has gone silent.

Simulated nodes send no heartbeats, so that controller is off and an annotation says who is dead.
"""

from pydantic import Field

from volcano_py.api.base import Json, Model, Object, rfc3339
from volcano_py.api.kinds import Kind
from volcano_py.api.node import NODE
from volcano_py.api.outage import UNREACHABLE

DEAD = "sandbox.volcano.sh/dead"
"""On a Node: "true" or UNTAINTED stops its kubelet, and removing it brings the node back."""
UNTAINTED = "untainted"
"""Dead without the NoExecute taint, which Kubernetes withholds when a whole zone seems down."""

_SILENT = {
    "type": "Ready",
    "status": "Unknown",
    "reason": "NodeStatusUnknown",
    "message": "The simulated kubelet has stopped",
}
_READY = {"type": "Ready", "status": "True", "reason": "KubeletReady", "message": ""}


class _Spec(Model):
    taints: tuple[Json, ...] = ()


class _Status(Model):
    allocatable: dict[str, str | int] = Field(default_factory=dict)
    conditions: tuple[Json, ...] = ()


class KubeletNode(Object):
    spec: _Spec = Field(default_factory=_Spec)
    status: _Status = Field(default_factory=_Status)

    @property
    def dead(self) -> bool:
        return self.metadata.annotations.get(DEAD) in ("true", UNTAINTED)

    @property
    def reported_dead(self) -> bool:
        """Whether we made it NotReady. Conditions and taints that a user set are left alone."""
        return any(_SILENT.items() <= condition.items() for condition in self.status.conditions)


KUBELET_NODE = Kind(NODE.api_version, NODE.name, NODE.plural, KubeletNode, namespaced=False)


def next_patch(node: KubeletNode, now: float) -> tuple[str, Json] | None:
    """Give the subresource and the patch that bring the node one step closer to its annotation.

    The condition changes first at a death and last at a return, so it marks the taints as ours.
    """
    if node.reported_dead and (taints := _taints(node, now)) != list(node.spec.taints):
        return "", {"spec": {"taints": taints}}
    if node.dead != node.reported_dead:
        condition = (_SILENT if node.dead else _READY) | {"lastTransitionTime": rfc3339(now)}
        return "status", {"status": {"conditions": [condition]}}
    return None


def _taints(node: KubeletNode, now: float) -> list[Json]:
    effects = ["NoSchedule"] if node.dead else []
    if node.metadata.annotations.get(DEAD) == "true":
        effects.append("NoExecute")
    kept = [t for t in node.spec.taints if t["key"] != UNREACHABLE or t["effect"] in effects]
    present = {taint["effect"] for taint in kept if taint["key"] == UNREACHABLE}
    return kept + [
        {"key": UNREACHABLE, "effect": effect, "timeAdded": rfc3339(now)}
        for effect in effects
        if effect not in present
    ]
