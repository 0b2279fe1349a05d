"""Runs the scheduler on a snapshot, and keeps its plans instead of carrying them out."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

from volcano_py.api.base import rfc3339, split_key
from volcano_py.api.kinds import Change
from volcano_py.api.pod import POD
from volcano_py.api.quantity import format_resources
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.holds import Purpose
from volcano_py.errors import suggest
from volcano_py.explanation.answer import Answer, Victim, few
from volcano_py.explanation.outlook import Outlook
from volcano_py.explanation.playthrough import Playthrough
from volcano_py.explanation.subject import Hindrance, Subject
from volcano_py.scheduling.ordering.fifo import place_in_line
from volcano_py.scheduling.plan import Bind, Plan
from volcano_py.scheduling.recovery.unready import ready_timeout, shield
from volcano_py.simulation.snapshot import Snapshot

# The core lets a second pass before it places a new constrained gang, or looks again for victims.
_SECONDS = 2
_AHEAD_NAMED = 10
MAX_PODS_PLAYED = 20_000


class Rehearsal:
    def __init__(self, snapshot: Snapshot) -> None:
        self.scheduler = snapshot.scheduler()
        self.cluster = self.scheduler.cluster
        self.now = snapshot.taken
        self.objects = {(change.kind, change.key): change.object for change in snapshot.objects}
        self._snapshot = snapshot
        self._future: Playthrough | None = None
        self._plans: dict[str, list[Plan]] = {}
        self.run()

    def put(self, changes: Iterable[Change[Any]]) -> None:
        self._future = None
        for change in changes:
            self.objects[change.kind, change.key] = change.object
            if change.kind in self.cluster.handlers:
                self.cluster.apply(change)

    def run(self) -> None:
        for _ in range(_SECONDS):
            self.now += 1
            self.scheduler.run_until_idle(self.now, self._keep)

    def _keep(self, plans: list[Plan]) -> None:
        for plan in plans:
            self._plans.setdefault(plan.gang, []).append(plan)
            self.put(map(self._bound, plan.binds))

    def answer(self, subject: Subject, *, with_rivals: bool = True) -> Answer:
        """Finding the rivals fills a new cache each time, which is too dear for a whole list."""
        recorded, gang = subject.recorded(), self.cluster.gangs.by_key.get(subject.gang_key)
        if gang is None or subject.outage:
            return recorded
        if subject.stalls:
            remedy = f"{recorded.remedy}. {self._if_never_ready(gang)}"
            return recorded.model_copy(update={"remedy": remedy})
        if recorded.verdict != "Waits":
            return recorded
        plans = self._plans.get(gang.key, [])
        mine = {pod.key for pod in subject.pods}
        hold = self.cluster.holds.of(gang, Purpose.NOMINATION)
        bound = {bind.pod: bind.node for plan in plans for bind in plan.binds if bind.pod in mine}
        seats = {s.pod: s.node for s in hold.seats if s.pod in mine} if hold else {}
        coming = {split_key(key)[1]: node for key, node in (bound | seats).items()}
        left = [pod for key, pod in gang.pending.items() if key in mine and key not in seats]
        said: dict[str, Any] = {
            "queue": gang.queue.name,
            "placements": recorded.placements | coming,
            "recorded_reason": subject.recorded_reason,
        }
        if left or not coming:
            refusal = (left[0].refusal if left and subject.kind == "Pod" else None) or gang.refusal
            hindrance = subject.hindrance or self._missing_class(gang)
            outlook = Outlook(self.scheduler.open(self.now), gang, refusal, hindrance)
            keys = [pod.key for pod in left]
            # Only the running scheduler has learned how long work runs.
            start = None if recorded.expected_start_learned else self._start(gang, keys, outlook)
            rivals = self._rivals(gang, keys, outlook) if with_rivals else []
            first = f". {few(rivals)} would take that room first" if rivals else ""
            said |= self._place_in_queue(gang) | {
                "reason": outlook.reason,
                "needs": format_resources(outlook.needs) or None,
                "remedy": outlook.remedy + first,
                "blockers": outlook.blockers,
                "rivals": rivals,
                "expected_start": rfc3339(start) if start else recorded.expected_start,
                "reserved": gang in self.cluster.holds.by_gang
                or (recorded.reserved and not gang.promised_start),
                "expected_start_learned": recorded.expected_start_learned,
                "learned_run_time": recorded.learned_run_time,
            }
            if outlook.reason in (subject.recorded_reason or ""):
                said["recorded_reason"] = None
        if not coming:
            return subject.answer("Waits").model_copy(update=said)
        said["evictions"] = [
            Victim(
                pod=evict.pod,
                node=self.cluster.pods[evict.pod].node,
                reason=evict.message.replace(f"PodGroup {gang.key}", gang.title),
            )
            for plan in plans
            for evict in plan.evictions
        ]
        return subject.answer("StartsAfterEvictions" if seats else "Starts").model_copy(update=said)

    def _start(self, gang: Gang, pods: list[str], outlook: Outlook) -> float | None:
        """By playing the future through or, where that is too dear, by the room alone."""
        if pods and len(self.cluster.pods) <= MAX_PODS_PLAYED:
            self._future = self._future or self._playthrough()
            start = self._future.start_of(pods)
            if start or (outlook.blockers and not self._future.exhausted):
                return start
        return min(filter(None, (outlook.start, gang.promised_start)), default=None)

    def _rivals(self, gang: Gang, pods: list[str], outlook: Outlook) -> list[str]:
        contested = any(other is not gang for other in self.cluster.scheduling_queue.unschedulable)
        if not (outlook.blockers and contested) or len(self.cluster.pods) > MAX_PODS_PLAYED:
            return []
        ended = (key for blocker in outlook.blockers for key in blocker.pods)
        return self._playthrough().rivals(gang.key, pods, ended)

    def _playthrough(self) -> Playthrough:
        objects = [Change(*identity, seen) for identity, seen in self.objects.items() if seen]
        return Playthrough(replace(self._snapshot, taken=self.now, objects=objects))

    def _missing_class(self, gang: Gang) -> Hindrance | None:
        """A Job's pods get its class, and the API server refuses a pod whose class is missing."""
        classes = self.cluster.gangs.priorities.classes
        name = gang.group.spec.priority_class_name if gang.group else ""
        if not name or name in classes or gang.pods:
            return None
        reason = f"its priorityClassName is {name!r}, and no such PriorityClass exists"
        return Hindrance(reason, f"that class, or another name; {suggest(name, classes)}")

    def _if_never_ready(self, gang: Gang) -> str:
        session = self.scheduler.open(self.now)
        if not (timeout := ready_timeout(session, gang)):
            return "The gang keeps its room, since gangReadySeconds is 0"
        if why := shield(session, gang):
            return f"The gang keeps its room, since {why}"
        return f"A gang whose minimum is not ready for {timeout:g} s is released and tried again"

    def _bound(self, bind: Bind) -> Change[Any]:
        """The API server's part. Until it shows a bind, the pod could not be a victim."""
        pod = self.objects[POD, bind.pod]
        assert pod
        spec = pod.spec.model_copy(update={"node_name": bind.node})
        return Change(POD, bind.pod, pod.model_copy(update={"spec": spec}))

    def _place_in_queue(self, gang: Gang) -> dict[str, Any]:
        waiting = self.cluster.scheduling_queue
        line = {
            other for other in chain(waiting.unschedulable, [gang]) if other.queue is gang.queue
        }
        ordered = sorted(
            line, key=place_in_line if gang.queue.fifo else self.scheduler.policy.gang_sort_key
        )
        return place_among(ordered, gang)


def place_among(line: list[Gang], gang: Gang) -> dict[str, Any]:
    """The fields of an answer that say where the gang stands in its queue's line."""
    ahead = line[: line.index(gang)]
    return {
        "position": len(ahead) + 1,
        "waiting": len(line),
        "ahead": [other.title for other in ahead[:_AHEAD_NAMED]],
    }
