"""A gang's attempt while it is being put together from what happens to its pods."""

import math
from dataclasses import dataclass, field

from volcano_py.accounting.meter import WHOLE
from volcano_py.api.attempt import LOG_VERSION, MAX_MESSAGE_LENGTH, MAX_NODES, Attempt, EndReason
from volcano_py.api.base import Json, OwnerReference, rfc3339, split_key
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod
from volcano_py.runtime.accounting.charges import Charge
from volcano_py.runtime.accounting.endings import DELETED, Ending
from volcano_py.scheduling.framework import progress
from volcano_py.scheduling.framework.time_limit import gang_time_limit


@dataclass(eq=False, slots=True)
class Tenure:
    """One pod's time on its node."""

    pod: Pod
    gang: Gang | None
    """None for a pod of the agent scheduler, which is billed but has no attempts."""
    since: int
    until: int | None = None
    """When it gave its room back."""
    disruption: Ending | None = None
    ending: Ending | None = None
    """Set once it has begun to leave, or has ended."""
    charges: list[Charge] = field(default_factory=list)
    run: "TrackedRun | None" = None


class TrackedRun:
    """It lasts while any of its pods works, or until a pod that it lost is replaced."""

    def __init__(self, gang: Gang, pod: Pod, started: int, waiting_since: float) -> None:
        self.gang = gang
        self.title = gang.title
        self.owner: OwnerReference | None = pod.member.controller if pod.member else None
        self.started = self.changed = started
        self.ended: int | None = None
        self.waiting_since = min(waiting_since, started)
        self.working: set[Tenure] = set()
        self.trouble: Ending | None = None
        """The first thing that went wrong, which the rest is taken to follow from."""
        self.trouble_at = -math.inf
        self._queue = gang.queue.name
        self._priority = gang.spec.priority
        self._user = progress.user_of(gang, pod)[:MAX_MESSAGE_LENGTH]
        self._limit = progress.time_limit(gang, pod)
        self._estimate = progress.stated_estimate(gang, pod)
        self._last: Ending | None = None
        self._succeeded = False
        self._nodes: set[str] = set()
        self._models: set[str] = set()
        self._holders: dict[object, int] = {}
        self._held = self._most_held = self._most_pods = 0

    def join(self, tenure: Tenure) -> None:
        tenure.run = self
        self.working.add(tenure)
        self._count(tenure, 1)
        self._nodes.add(tenure.pod.node)
        self._models.update(charge.account.model for charge in tenure.charges)
        self._most_pods = max(self._most_pods, len(self.working))
        self._most_held = max(self._most_held, self._held)

    def leave(self, tenure: Tenure, ending: Ending, time: int) -> None:
        self.working.remove(tenure)
        self._count(tenure, -1)
        self._last = ending
        self._succeeded |= ending.reason is EndReason.COMPLETED
        timed_out = ending.reason is EndReason.TIME_LIMIT
        if timed_out:  # The limit may have been edited since the start.
            self._limit = self._limit_reached(tenure.pod)
        if timed_out or not (ending.ordinary or self.trouble):
            self.trouble, self.trouble_at = ending, time

    def attempt(self) -> Attempt:
        ending = self._ending()
        return Attempt(
            waiting_since=rfc3339(self.waiting_since),
            started_at=rfc3339(self.started),
            ended_at=None if self.ended is None else rfc3339(self.ended),
            queue=self._queue,
            pods=self._most_pods,
            accelerators=round(self._most_held / WHOLE, 3),
            node_count=len(self._nodes),
            nodes=tuple(sorted(self._nodes)[:MAX_NODES]),
            reason=ending.reason.value if ending else "",
            message=ending.message[:MAX_MESSAGE_LENGTH] if ending else "",
            action=ending.action if ending else "",
            preemptor=ending.preemptor if ending else "",
            time_limit_seconds=math.ceil(self._limit) if self._limit < math.inf else None,
        )

    def log_record(self) -> Json:
        """The attempt, with what a site needs to tell jobs apart and to replay them."""
        namespace, name = split_key(self.title)
        fields = self.attempt().model_dump(by_alias=True, exclude_none=True, exclude={"number"})
        return {
            "version": LOG_VERSION,
            "namespace": namespace,
            "name": name,
            "gang": self.gang.key,
            **fields,
            "models": sorted(self._models - {""}),
            "priority": self._priority,
            **({"user": self._user} if self._user else {}),
            **({"estimateSeconds": self._estimate} if self._estimate < math.inf else {}),
        }

    def _limit_reached(self, pod: Pod) -> float:
        """Only the replica that ended the gang has noted it. A standby takes the present limit."""
        if self.gang.timed_out:
            return self.gang.timed_out.limit
        present = min(progress.time_limit(self.gang, pod), gang_time_limit(self.gang))
        return present if present < math.inf else self._limit

    def _ending(self) -> Ending | None:
        trouble = self.trouble
        if self.ended is None or self.working:
            return trouble
        if trouble is None:
            return Ending(EndReason.COMPLETED) if self._succeeded else DELETED
        if trouble.loses_work and self._last and self._last.reason is EndReason.COMPLETED:
            message = f"the other pods went on after this: {trouble.message}"
            return trouble._replace(reason=EndReason.COMPLETED, message=message)
        return trouble

    def _count(self, tenure: Tenure, step: int) -> None:
        for charge in tenure.charges:
            key = charge.claim or tenure
            before = self._holders.pop(key, 0)
            if before + step:
                self._holders[key] = before + step
            if not (before and before + step):
                self._held += step * charge.level.accelerators
