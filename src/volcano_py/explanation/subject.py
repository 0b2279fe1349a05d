"""Finds what a name stands for, and what its own namespace has on record about it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from volcano_py.api.base import Object, split_key
from volcano_py.api.keys import AGENT_SCHEDULER_NAMES, BATCH_SCHEDULER_NAMES, GROUP_NAME
from volcano_py.api.namespace_queue import queue_identity
from volcano_py.api.outage import REMEDY
from volcano_py.api.pod import PodObject
from volcano_py.api.podgroup import PodGroup
from volcano_py.cluster.pod_records import pod_record
from volcano_py.cluster.pods.pod import DEMANDING, STARTED, Pod, State
from volcano_py.cluster.pods.stall import Stall
from volcano_py.errors import UserError, suggest
from volcano_py.explanation.answer import Answer, Verdict
from volcano_py.scheduling.recovery.survivors import Loss

KINDS = ("Job", "PodGroup", "Pod")
_SPELLINGS = {
    **dict.fromkeys(("job", "jobs", "vcjob", "vj"), "Job"),
    **dict.fromkeys(("podgroup", "podgroups", "pg"), "PodGroup"),
    **dict.fromkeys(("pod", "pods", "po"), "Pod"),
}
_REPLACEMENT = (
    "a new pod in its place; else its other pods are deleted after gangRepairSeconds, "
    "unless a disruption budget or a plugin protects them"
)


class Hindrance(NamedTuple):
    """Why the scheduler does not see some pods at all, and so can only say that they lack."""

    reason: str
    remedy: str


@dataclass(frozen=True)
class Subject:
    kind: str
    namespace: str
    name: str
    gang_key: str
    group: PodGroup | None = None
    pods: Sequence[Pod] = ()
    """As they were seen, before any rehearsal."""
    strays: Sequence[PodObject] = ()
    """The pods that name its PodGroup, but another scheduler."""

    def answer(self, verdict: Verdict) -> Answer:
        return Answer(kind=self.kind, namespace=self.namespace, name=self.name, verdict=verdict)

    @cached_property
    def recorded_reason(self) -> str | None:
        pods = [pod.condition.message for pod in self.pods if pod.condition]
        conditions = self.group.status.conditions if self.group else ()
        group = [c.message for c in conditions if (c.type, c.status) == ("Unschedulable", "True")]
        found = (*pods, *group) if self.kind == "Pod" else (*group, *pods)
        return next(filter(None, found), None)

    def recorded(self) -> Answer:
        """All that can be said with no view of the cluster."""
        states = {pod.state for pod in self.pods}
        group, phase = self.group, self.group.status.phase if self.group else None
        placements = {pod.name: pod.node for pod in self.pods if pod.node}
        ended = states <= {State.SUCCEEDED, State.FAILED} if states else phase == "Completed"
        if ended:
            return self.answer("Ended")
        if outage := self.outage:
            said = {**outage._asdict(), "placements": placements}
            return self.answer("Waits").model_copy(update=said)
        if stalled := self._stalled():
            return stalled.model_copy(update={"placements": placements})
        if not states & {State.PENDING, State.GATED} and (
            phase == "Running" or (states and (self.kind == "Pod" or not self.recorded_reason))
        ):
            return self.answer("Placed").model_copy(update={"placements": placements})
        start = group.status.expected_start_time if group else None
        known = {
            "reason": self.known_reason or "the scheduler has recorded none yet",
            "queue": queue_identity(self.namespace, group.spec.queue) if group else None,
            "expected_start": start,
            "expected_start_learned": group.status.expected_start_learned if group else None,
            "learned_run_time": group.status.learned_run_time if group else None,
            "reserved": bool(start),
            "placements": placements,
        }
        return self.answer("Waits").model_copy(update=known)

    @property
    def stalls(self) -> list[tuple[Pod, Stall]]:
        """Its pods that are bound but not ready, errors first. Empty while any awaits a node."""
        if any(pod.state in (State.PENDING, State.GATED) for pod in self.pods):
            return []
        stalls = [(pod, pod.stall) for pod in self.pods if pod.stall]
        return sorted(stalls, key=lambda each: (not each[1].error, each[0].key))

    def _stalled(self) -> Answer | None:
        """A pod with an error is waited for. One with none may only be slow to start."""
        if not (stalls := self.stalls):
            return None
        pod, stall = stalls[0]
        more = f"; {len(stalls)} of its pods are not ready" if len(stalls) > 1 else ""
        said = {
            "reason": stall.describe(pod.name, pod.node) + more,
            "remedy": f"that pod becoming ready; see `kubectl describe pod {pod.name}`",
        }
        return self.answer("Waits" if stall.error else "Placed").model_copy(update=said)

    @property
    def outage(self) -> Hindrance | None:
        """How a node that is down holds it up. None if its replacements only wait for room."""
        down = sorted(pod.node_down.message for pod in self.pods if pod.node_down)
        usable = [p for p in self.pods if p.state in DEMANDING | STARTED and not p.node_down]
        enough = len(usable) >= (self.group.spec.min_member if self.group else 1)
        if enough and any(pod.state is State.PENDING for pod in usable):
            return None
        if down:
            more = f"; nodes that are down have {len(down)} of its pods" if len(down) > 1 else ""
            return Hindrance(down[0] + more, REMEDY)
        if self.kind != "Pod" and not enough and (loss := Loss.of(self.group)):
            return Hindrance(f"{loss.message}, and it has not been replaced", _REPLACEMENT)
        return None

    @property
    def hindrance(self) -> Hindrance | None:
        if self.strays:
            first = self.strays[0]
            reason = f"pod {first.metadata.name} names the scheduler {first.spec.scheduler_name}"
            return Hindrance(reason, f"schedulerName: {BATCH_SCHEDULER_NAMES[0]} in all its pods")
        if gated := sum(pod.state is State.GATED for pod in self.pods):
            reason = f"scheduling gates hold back {gated} of {len(self.pods)} pods"
            return Hindrance(reason, "whoever set spec.schedulingGates removing them")
        return None

    @property
    def known_reason(self) -> str | None:
        return self.hindrance.reason if self.hindrance else self.recorded_reason


def split_name(text: str) -> tuple[Sequence[str], str]:
    """Read NAME or KIND/NAME, and give the kinds to look among."""
    kind, slash, name = text.rpartition("/")
    if not slash:
        return KINDS, name
    if (known := _SPELLINGS.get(kind.partition(".")[0].lower())) is None:
        raise UserError(f"{text!r} is not NAME, job/NAME, pg/NAME or pod/NAME; -n sets a namespace")
    return (known,), name


class Neighbourhood:
    """The PodGroups and pods of one namespace."""

    def __init__(
        self, namespace: str, objects: Sequence[Object], scheduler_names: Collection[str]
    ) -> None:
        self._namespace = namespace
        scheduler_names = (*scheduler_names, *AGENT_SCHEDULER_NAMES)
        # The newest first, since an owner's namesake may have left objects behind.
        here = [seen for seen in objects if seen.metadata.namespace == namespace]
        here.sort(key=lambda seen: (-seen.metadata.created, seen.metadata.name))
        self._groups = {seen.metadata.key: seen for seen in here if isinstance(seen, PodGroup)}
        self._pods = {seen.metadata.name: seen for seen in here if isinstance(seen, PodObject)}
        records = (pod_record(seen, scheduler_names) for seen in self._pods.values())
        self._ours = {pod.name: (pod, pod.member) for pod in records if pod and pod.member}
        self._scheduler_names = scheduler_names

    def find(self, kind: str, name: str) -> Subject | None:
        """Any kind but PodGroup and Pod is known by what it owns."""
        if kind == "Pod":
            return self._pod(name)
        if kind == "PodGroup":
            keys = [key for key, group in self._groups.items() if group.metadata.name == name]
        else:
            owners = [(key, group.metadata.controller) for key, group in self._groups.items()]
            owners += [(member.gang_key, member.controller) for _, member in self._ours.values()]
            keys = [
                key for key, owner in owners if owner and (owner.kind, owner.name) == (kind, name)
            ]
        if not keys:
            return None
        pods = [pod for pod, member in self._ours.values() if member.gang_key == keys[0]]
        strays = [
            seen
            for seen in self._pods.values()
            if seen.spec.scheduler_name not in self._scheduler_names
            and seen.metadata.annotations.get(GROUP_NAME) == split_key(keys[0])[1]
        ]
        group = self._groups.get(keys[0])
        return Subject(kind, self._namespace, name, keys[0], group, pods, strays)

    def not_found(self, kinds: Sequence[str], name: str) -> UserError:
        owners = (group.metadata.controller for group in self._groups.values())
        names = {*self._pods, *(owner.name for owner in owners if owner)}
        names |= {group.metadata.name for group in self._groups.values()}
        hint = suggest(name, names - {name})
        what = f"no {' or '.join(kinds)} {name!r} is scheduled in namespace {self._namespace!r}"
        return UserError(f"{what}; {hint}" if hint.startswith("did you") else what)

    def _pod(self, name: str) -> Subject | None:
        if (seen := self._pods.get(name)) is None:
            return None
        if (scheduler := seen.spec.scheduler_name) not in self._scheduler_names:
            raise UserError(f"pod {name} has the schedulerName {scheduler!r}, which is not ours")
        if name not in self._ours:
            raise UserError(f"pod {name} is being deleted")
        pod, member = self._ours[name]
        group = self._groups.get(member.gang_key)
        return Subject("Pod", self._namespace, name, member.gang_key, group, [pod])
