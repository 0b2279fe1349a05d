"""A gang: pods that start together, and what they are charged to their queue."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from volcano_py.api.base import Object, split_key
from volcano_py.api.builtin import PriorityClass
from volcano_py.api.kinds import Kind
from volcano_py.api.podgroup import POD_GROUP, NetworkTopology, Phase, PodGroup, SubGroupPolicy
from volcano_py.api.quantity import Resources, add_to, excess, raise_to
from volcano_py.cluster.gangs.admission import AdmissionState
from volcano_py.cluster.gangs.repair_limit import RepairLimit
from volcano_py.cluster.gangs.subgroups import Subgroups
from volcano_py.cluster.gangs.successes import Success, Successes
from volcano_py.cluster.pods.pod import ACTIVE, DEMANDING, NONE, STARTED, Pod, State
from volcano_py.cluster.queues.queue import Queue
from volcano_py.cluster.refusal import Cause, Refusal

_NO_RESOURCES: Resources = {}
_GATHER_SECONDS = 1.0


class GangSpec(NamedTuple):
    """What the gang asks for, whether a PodGroup says so or its pods imply it."""

    queue: str
    min_member: int = 1
    min_by_role: Mapping[str, int] = {}
    min_resources: Resources = _NO_RESOURCES
    priority: int = 0
    created: float = 0.0
    topology: NetworkTopology | None = None
    subgroups: tuple[SubGroupPolicy, ...] = ()
    annotations: Mapping[str, str] = NONE
    automatic: bool = False
    missing: str = ""
    """The object that must appear before the gang can be scheduled."""
    ended: bool = False
    """Its owner has completed or failed, and will make no more pods."""
    may_preempt: bool = True
    """False if its PodGroup names a PriorityClass that never preempts."""
    indivisible: bool = False
    """Whether an eviction must take all its pods, even those beyond its minimum."""
    unsupported: str = ""
    """What its group asks for that we do not evaluate."""


class GroupObject(NamedTuple):
    """The API object that defines a gang, with its kind."""

    kind: Kind[Any]
    object: Object


class TimedOut(NamedTuple):
    """Records that a gang was ended at its time limit."""

    limit: float
    at: float
    group_uid: str
    """A namesake with another PodGroup starts afresh."""


@dataclass(eq=False, slots=True, weakref_slot=True)
class Gang:
    """Pods of which a minimum must start together. A lone pod is a gang of one.

    It keeps running counts of its pods, and passes what they ask for on to its queue's totals.
    """

    key: str
    spec: GangSpec
    queue: Queue
    group: PodGroup | None = None
    """Volcano's PodGroup, which is also where we write the gang's status."""
    other_group: GroupObject | None = None
    """The object of another API that defines it, if any."""
    pods: dict[str, Pod] = field(default_factory=dict)
    pending: dict[str, Pod] = field(default_factory=dict)
    counts: list[int] = field(default_factory=lambda: [0] * len(State))
    started: int = 0
    """The pods that count toward its minimum: placed or succeeded."""
    started_by_role: dict[str, int] = field(default_factory=dict)
    successes: Successes | None = None
    collected: tuple[Success, ...] = ()
    """The pods that succeeded and were then deleted. They count as started."""
    allocated: Resources = field(default_factory=dict)
    with_costs: int = 0
    """How many shared costs its waiting and placed pods have."""
    refusal: Refusal | None = None
    promised_start: float | None = None
    """When it starts at the latest, if it waits only for its victims' protection to end."""
    priority_class: PriorityClass | None = None
    """The class that its PodGroup named when that last existed. It outlasts a deletion."""
    placed_in: str | None = None
    """The queue that its active pods were placed in. No edit moves it while one is left."""
    ours: bool = True
    """False if another replica or instance decides about it, and we only count it."""

    admission: AdmissionState = field(default_factory=AdmissionState)
    inqueue: Resources = field(default_factory=lambda: _NO_RESOURCES)
    committed: Resources = field(default_factory=lambda: _NO_RESOURCES)
    """The gang's parts of `Queue.inqueue` and `Queue.committed`."""

    met_minimum: int = 0
    """The minMember that it last met, so that a raised one is not taken for a loss."""
    broken_since: float | None = None
    repair_limit: RepairLimit | None = None
    releases: int = 0
    """How often it was released for staying broken. Each time, it is given longer."""
    bind_failures: int = 0
    retry_at: float = 0.0
    """After a failed bind, it is not placed before this time."""
    timed_out: TimedOut | None = None
    learned_run_time: float = math.inf
    """What a plugin expects of it, for pods that state no estimate."""

    gathered: int = 0
    """How many pods were pending when it was last settled."""
    gathering_until: float | None = None
    """Set while its controller may still be creating pods."""

    _subgroups: Subgroups | None = None

    @property
    def namespace(self) -> str:
        return split_key(self.key)[0]

    @property
    def admitted(self) -> bool:
        return self.admission.admitted

    @property
    def definition(self) -> GroupObject | None:
        """The object that stands for the gang in the API server, of whichever API."""
        return GroupObject(POD_GROUP, self.group) if self.group else self.other_group

    @property
    def title(self) -> str:
        """The key that its user knows: its owner's or its only pod's, if its own is generated."""
        pod = next(iter(self.pods.values()), None)
        if self.group:
            owner = self.group.metadata.controller
            generated = owner is not None and owner.uid in self.key
            return f"{self.namespace}/{owner.name}" if owner and generated else self.key
        if pod and pod.member and pod.member.automatic:
            owner = pod.member.controller
            return f"{self.namespace}/{owner.name}" if owner else pod.key
        return self.key

    @property
    def active(self) -> int:
        """How many of its pods are placed, and neither ending nor ended."""
        return self.started - self.counts[State.SUCCEEDED] - len(self.collected)

    def active_pods(self) -> list[Pod]:
        """The pods that `active` counts, in the order of their keys."""
        return [pod for _, pod in sorted(self.pods.items()) if pod.state in ACTIVE]

    @property
    def may_preempt(self) -> bool:
        """False if its class, or one of its pending pods, has `preemptionPolicy: Never`."""
        pods = self.pending.values()
        return self.spec.may_preempt and all(pod.member and pod.member.may_preempt for pod in pods)

    @property
    def needs_devices(self) -> bool:
        """Whether it has shared claims, or a pending pod asks for devices of its own."""
        return bool(self.with_costs) or any(pod.shape.devices for pod in self.pending.values())

    @property
    def waits(self) -> bool:
        """Whether users would call it waiting. A Job has no pods until it is admitted."""
        if self.pending or self.counts[State.GATED]:
            return True
        declared = self.group is not None and not self.spec.automatic
        return declared and not self.pods and self.phase in ("Pending", "Inqueue")

    @property
    def succeeded(self) -> int:
        return self.counts[State.SUCCEEDED] + len(self.collected)

    @property
    def gated(self) -> bool:
        """Whether scheduling gates keep it from starting."""
        if not self.counts[State.GATED] or self.active:
            return False
        return not self.pending or self.started + len(self.pending) < self.spec.min_member

    def gates_refusal(self) -> Refusal | None:
        if not self.gated:
            return None
        detail = f"scheduling gates hold back {self.counts[State.GATED]} of {len(self.pods)} pods"
        return Refusal(Cause.MEMBERS, f"{detail}, until whoever set them removes them")

    @property
    def finished(self) -> int:
        return self.counts[State.SUCCEEDED] + self.counts[State.FAILED]

    def short_roles(self) -> dict[str, int]:
        return excess(self.spec.min_by_role, self.started_by_role)

    @property
    def subgroups(self) -> Subgroups:
        """Built when first asked for, so that a plain gang pays nothing."""
        if self._subgroups is None or self._subgroups.policies is not self.spec.subgroups:
            self._subgroups = Subgroups(self.spec.subgroups, self.pods.values())
            self._subgroups.set_collected(success.labels for success in self.collected)
        return self._subgroups

    @property
    def at_minimum(self) -> bool:
        spec = self.spec
        return (
            self.started >= spec.min_member
            and not (spec.min_by_role and self.short_roles())
            and not (spec.subgroups and self.subgroups.lacking())
        )

    @property
    def torn(self) -> bool:
        """Whether a subgroup has lost pods, and their replacements wait."""
        return bool(self.spec.subgroups and self.subgroups.torn)

    @property
    def ready(self) -> bool:
        """Whether all its minimums are met, so that further pods and subgroups start singly."""
        return self.at_minimum and not self.torn

    @property
    def intact(self) -> bool:
        """Ready, or short only because its minimum was raised."""
        raised = 0 < self.met_minimum <= self.started < self.spec.min_member
        return (raised or self.at_minimum) and not self.torn

    def stranded(self) -> list[Pod]:
        """The placed pods that a broken gang cannot use: all, unless its minimum stands."""
        placed = self.active_pods()
        if not (self.at_minimum and self.torn):
            return placed
        torn = [pod for pod in placed if self.subgroups.of(pod) in self.subgroups.torn]
        by_role = excess(self.started_by_role, Counter(pod.role for pod in torn))
        spare = self.started - len(torn) >= self.spec.min_member
        return torn if spare and not excess(self.spec.min_by_role, by_role) else placed

    @property
    def broken(self) -> bool:
        """Whether it holds room that it cannot use until its pending members are placed."""
        return bool(self.pending and self.active) and not self.intact

    @property
    def phase(self) -> Phase:
        counts = self.counts
        live = len(self.pods) - self.finished
        if counts[State.RUNNING] and not (self.at_minimum or self.intact):
            return "Unknown"
        if not live and self.spec.ended:
            return "Completed"
        if not live and self.group and self.group.status.phase == "Completed":
            return "Completed"  # Clients clean up pods and leave the group.
        minimum = min(self.met_minimum or self.spec.min_member, self.spec.min_member)
        if sum(counts[State.BOUND :]) + len(self.collected) >= max(minimum, 1):
            return "Running" if live else "Completed"
        return "Inqueue" if self.admitted else "Pending"

    def add(self, pod: Pod) -> None:
        self.pods[pod.key] = pod
        self._count(pod, 1)
        self._count_demand(pod, 1)
        if pod.state is State.SUCCEEDED:
            self.successes = self.successes or Successes()
        if self.successes:
            self.successes.pod_added(pod)

    def remove(self, pod: Pod) -> None:
        del self.pods[pod.key]
        self._count(pod, -1)
        self._count_demand(pod, -1)
        if self._subgroups:
            self._subgroups.forget(pod)
        if self.successes:
            self.successes.pod_removed(pod)

    def clear(self) -> None:
        """Forget all pods and totals, without telling the queue. For a recount."""
        self.pods, self.pending, self.counts = {}, {}, [0] * len(State)
        self.started, self.started_by_role, self.collected, self.with_costs = 0, {}, (), 0
        self.allocated, self.inqueue, self.committed = {}, {}, {}
        self._subgroups = None

    def set_collected(self, collected: tuple[Success, ...]) -> None:
        for successes, step in ((self.collected, -1), (collected, 1)):
            self.started += step * len(successes)
            add_to(self.started_by_role, Counter(s.role for s in successes if s.role), step)
        self.collected = collected
        if self._subgroups:
            self._subgroups.set_collected(success.labels for success in collected)

    def advance(self, pod: Pod, state: State) -> None:
        """Move a pending or active pod to another of those states."""
        if pod.state in ACTIVE and state in ACTIVE:
            self.counts[pod.state] -= 1
            self.counts[state] += 1
            pod.state = state
        else:
            self._count(pod, -1)
            pod.state = state
            self._count(pod, 1)

    def gather(self, now: float) -> None:
        """Have a gang with a network topology wait until its controller stops creating pods.

        Nothing says how many are to come, and a domain chosen for the first few might not hold the
        rest.
        """
        grown, self.gathered = len(self.pending) > self.gathered, len(self.pending)
        if grown and not self.active and self._has_controller():
            self.gathering_until = now + _GATHER_SECONDS
        elif self.gathering_until is not None and self.gathering_until <= now:
            self.gathering_until = None

    def _has_controller(self) -> bool:
        if self.group and self.group.metadata.controller:
            return True
        return self.spec.automatic and any(
            p.member and p.member.controller for p in self.pending.values()
        )

    def note_progress(self) -> None:
        """Forget past trouble once the API server shows every member bound."""
        if self.counts[State.BINDING] or self.broken:
            return
        self.broken_since = None
        if self.active and not self.pending:
            self.releases = self.bind_failures = 0

    def move_to(self, queue: Queue) -> None:
        self._count_costs(-1)
        demand = dict(self.allocated)
        for pod in self.pending.values():
            add_to(demand, pod.shape.request)
        mine = (self.allocated, demand, self.inqueue, self.committed)
        for lineage, step in ((self.queue.lineage, -1), (queue.lineage, 1)):
            for ancestor in lineage:
                for total, part in zip(ancestor.totals, mine, strict=True):
                    add_to(total, part, step)
        self.queue = queue
        self._count_costs(1)

    def charge_model(self, pod: Pod, step: int) -> None:
        for queue in self.queue.lineage if pod.state in ACTIVE else ():
            add_to(queue.allocated, pod.model_charge, step)

    def _count_costs(self, step: int) -> None:
        for pod in self.pods.values():
            if pod.model_charge:
                self.charge_model(pod, step)
        for pod in self.pods.values() if self.with_costs else ():
            for cost in pod.costs:
                if pod.state in DEMANDING:
                    cost.count((self.queue, "demand"), step)
                if pod.state in ACTIVE:
                    cost.charge(self, step)

    def recommit(self) -> Resources:
        """Update the gang's part of its queue's `inqueue` and `committed` totals.

        Gives the amounts by which `committed` fell, which other gangs may now be admitted for.
        """
        minimum, before = self.spec.min_resources, self.committed
        if (granted := self.admission.granted) is not None and granted != minimum:
            most = dict(granted)
            raise_to(most, self.allocated)
            minimum = excess(minimum, excess(minimum, most))
        unused = excess(minimum, self.allocated)
        # Once members finish, what they leave behind is no longer on its way to being used.
        winding_down = self.succeeded or (
            not self.active and not self.pending and self.phase == "Completed"
        )
        if not unused:
            self._commit(_NO_RESOURCES, minimum)
        elif self.admission.sets_quota_aside and not winding_down:
            self._commit(unused, minimum)
        else:
            self._commit(_NO_RESOURCES, excess(minimum, unused))
        return _NO_RESOURCES if before is self.committed else excess(before, self.committed)

    def _commit(self, inqueue: Resources, committed: Resources) -> None:
        if inqueue != self.inqueue:
            for queue in self.queue.lineage:
                add_to(queue.inqueue, self.inqueue, -1)
                add_to(queue.inqueue, inqueue)
            self.inqueue = inqueue
        if committed != self.committed:
            for queue in self.queue.lineage:
                add_to(queue.committed, self.committed, -1)
                add_to(queue.committed, committed)
            self.committed = committed

    def _count(self, pod: Pod, step: int) -> None:
        state = pod.state
        self.counts[state] += step
        if self._subgroups:
            self._subgroups.count(pod, step)
        if state is State.PENDING:
            if step > 0:
                self.pending[pod.key] = pod
            else:
                del self.pending[pod.key]
        elif state in STARTED:
            self.started += step
            if role := pod.role:
                add_to(self.started_by_role, {role: step})
            if state in ACTIVE:
                add_to(self.allocated, pod.shape.request, step)
                for queue in self.queue.lineage:
                    add_to(queue.allocated, pod.shape.request, step)
                if pod.model_charge:
                    self.charge_model(pod, step)
                for cost in pod.costs:
                    cost.charge(self, step)

    def _count_demand(self, pod: Pod, step: int) -> None:
        if pod.state in DEMANDING:
            for queue in self.queue.lineage:
                add_to(queue.demand, pod.shape.request, step)
            for cost in pod.costs:
                self.with_costs += step
                cost.count((self.queue, "demand"), step)
