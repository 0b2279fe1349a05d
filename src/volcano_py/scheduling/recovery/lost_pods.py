"""What becomes of a pod whose node is down.

Only a kubelet finishes the deletion of a pod, so on a dead node the pod stays Terminating, and
keeps its name from its replacement. We force-delete it, unless a second copy could do harm: the
node may only be cut off, and still run the first.
"""

import math
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from volcano_py.api.base import object_key, rfc3339
from volcano_py.api.node import NodeObject
from volcano_py.api.outage import (
    NODE_LOST,
    NOT_READY,
    OUT_OF_SERVICE,
    UNREACHABLE,
    WAITING_FOR_NODE,
)
from volcano_py.api.pod import PodObject
from volcano_py.api.storage import VolumeClaim
from volcano_py.cluster.pods.shape import Taint, Toleration

_DEFAULT_TOLERATION_SECONDS = 300  # What Kubernetes gives a pod that names no toleration.
_SINGLE_WRITER = frozenset(["ReadWriteOnce", "ReadWriteOncePod"])
_WAY_OUT = f"once the node is shut down, the taint {OUT_OF_SERVICE} on it frees the pod"


class Outage(NamedTuple):
    """A node on which Kubernetes has put the NoExecute taint `unreachable` or `not-ready`.

    The node's conditions would not do: Kubernetes withholds the taint when a whole zone seems
    down, since the fault is then more likely in the network or the control plane.
    """

    taint: Taint
    since: float
    out_of_service: bool

    @classmethod
    def of(cls, node: NodeObject, first_seen: float) -> "Outage | None":
        """`first_seen` stands in for the time of a taint that carries none."""
        taints = node.spec.taints
        out_of_service = any(taint.key == OUT_OF_SERVICE for taint in taints)
        outages = (
            cls(
                Taint(taint.key, taint.value, taint.effect),
                taint.time_added.timestamp() if taint.time_added else first_seen,
                out_of_service,
            )
            for taint in taints
            if taint.key in (UNREACHABLE, NOT_READY) and taint.effect == "NoExecute"
        )
        return min(outages, key=lambda outage: outage.since, default=None)

    def __str__(self) -> str:
        return f"{self.taint.key.rpartition('/')[2]} since {rfc3339(self.since)}"


class Remedy(Enum):
    WAIT = auto()
    """The pod still counts as a member."""
    WRITE_OFF = auto()
    """It no longer counts, but is left as it is, since it asked to outlast the taint."""
    DELETE = auto()
    """It is deleted in the ordinary way, and so stays until its kubelet confirms the end."""
    FORCE_DELETE = auto()


class Fate(NamedTuple):
    """What to do about one pod on a node that is down, and what to tell its user."""

    remedy: Remedy
    message: str

    @property
    def reason(self) -> str:
        return WAITING_FOR_NODE if self.remedy is Remedy.WAIT else NODE_LOST


def fate_of(
    pod: PodObject,
    outage: Outage,
    claims: Mapping[str, VolumeClaim],
    patience: float | None,
    now: float,
) -> Fate:
    """`patience` is nodeLostSeconds, or None if recovery is turned off."""
    where = f"pod {pod.metadata.name} on node {pod.spec.node_name} ({outage})"
    if patience is None:
        return Fate(Remedy.WAIT, f"waiting for {where}, since nodeLostEnable is false; {_WAY_OUT}")
    lost = Fate(Remedy.FORCE_DELETE, f"lost {where}")
    if outage.out_of_service:
        return lost
    if now < (due := outage.since + patience):
        return Fate(Remedy.WAIT, f"waiting for {where}, which counts as lost at {rfc3339(due)}")
    if pod.status.phase in ("Succeeded", "Failed"):
        return lost  # Its kubelet has reported that nothing of it runs.
    if (seconds := _tolerated_seconds(pod, outage.taint)) > _DEFAULT_TOLERATION_SECONDS:
        span = f"for {seconds} s" if seconds < math.inf else "without limit"
        remedy, why = Remedy.WRITE_OFF, f"tolerates that taint {span}"
    elif hazard := _hazard(pod, claims):
        remedy, why = Remedy.DELETE, hazard
    else:
        return lost
    return Fate(remedy, f"waiting for {where}, which is not force-deleted as it {why}; {_WAY_OUT}")


def _tolerated_seconds(pod: PodObject, taint: Taint) -> float:
    """As in Kubernetes, the first toleration that matches decides."""
    for each in pod.spec.tolerations:
        if Toleration(each.key, each.operator or "Equal", each.value, each.effect).tolerates(taint):
            return math.inf if each.toleration_seconds is None else each.toleration_seconds
    return 0


def _hazard(pod: PodObject, claims: Mapping[str, VolumeClaim]) -> str | None:
    """Say why two copies of the pod must never run at once."""
    metadata = pod.metadata
    if (owner := metadata.controller) and owner.kind == "StatefulSet":
        return f"belongs to the StatefulSet {owner.name}"
    for volume in pod.spec.volumes:
        if volume.is_inline_disk:
            return f"has the inline disk {volume.name}"
        if volume.persistent_volume_claim:
            name = volume.persistent_volume_claim.claim_name
        elif volume.ephemeral is not None:
            name = f"{metadata.name}-{volume.name}"
        else:
            continue
        claim = claims.get(object_key(metadata.namespace, name))
        if claim is None:
            return f"has the volume claim {name}, whose access modes are unknown"
        if modes := claim.spec.access_modes & _SINGLE_WRITER:
            return f"has the {min(modes)} volume claim {name}"
    return None
