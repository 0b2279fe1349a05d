"""Keeps Jobs from each holding a part of a ResourceQuota while they wait for the rest.

Kubernetes charges a quota pod by pod, so two gangs of 40 under a quota of 40 can end at 38 and 2.
A Job that is refused below its minimum therefore gives its pods back (`work.withdrawn_pods`).
Such Jobs then try again one at a time, each once the quota has room for its whole minimum.
"""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from volcano_py.api.job import Job
from volcano_py.api.job_template import pod_spec
from volcano_py.api.quantity import Resources, add_to, parse_resources
from volcano_py.api.requests import quota_usage
from volcano_py.api.resource_quota import RESOURCE_QUOTA, ResourceQuota
from volcano_py.controllers.job.observed import Obstacle, Slot
from volcano_py.controllers.job.requests import Blocked, Requests
from volcano_py.kube.client import ApiError, Client

# The API server names the quota only in the text of its refusal.
_EXCEEDED = re.compile(r"exceeded quota: ([-a-z0-9.]+),")
_MAX_PAUSE_SECONDS = 60.0


def exceeded_quota(obstacle: Obstacle | None) -> str | None:
    """The name of the ResourceQuota that refused a pod, if that is the obstacle."""
    found = obstacle and obstacle.reason == "FailedCreate" and _EXCEEDED.search(obstacle.message)
    return found[1] if found else None


@dataclass
class Pause:
    """Spaces out tries that fail although the quota seemed to have room, as under a LimitRange."""

    seconds: float = 0.5
    until: float = 0.0

    def extend(self) -> None:
        self.seconds = min(2 * self.seconds, _MAX_PAUSE_SECONDS)
        self.until = time.monotonic() + self.seconds


@dataclass
class QuotaRetries:
    client: Client
    requests: Requests
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def create_minimum(
        self, job: Job, slots: Sequence[Slot], group: str, refusal: Obstacle, pause: Pause
    ) -> None:
        """Raise Blocked, with the earlier `refusal`, while a new try would be in vain."""
        if time.monotonic() < pause.until:
            raise Blocked(*refusal)
        async with self._turn:
            quota = await self._find(job.metadata.namespace, exceeded_quota(refusal) or "")
            if quota and not has_room(quota, job, slots):
                raise Blocked(*refusal)
            pause.extend()
            await self.requests.create_pods(job, slots, group)

    async def _find(self, namespace: str, name: str) -> ResourceQuota | None:
        """None if it is gone or we may not read it. Then only a try can tell."""
        try:
            stored = await self.client.get(RESOURCE_QUOTA.path(namespace, name))
        except ApiError as error:
            if error.transient:
                raise
            return None
        return ResourceQuota.model_validate(stored)


def has_room(quota: ResourceQuota, job: Job, slots: Sequence[Slot]) -> bool:
    """A quota with scopes may cover only some tasks, so room for any one of them is worth a try."""
    hard, used = parse_resources(quota.spec.hard), parse_resources(quota.status.used)

    def fits(counts: dict[str, int]) -> bool:
        needs: Resources = {}
        for task, count in counts.items():
            add_to(needs, quota_usage(pod_spec(job.spec.tasks_by_name[task].template)), count)
        return all(used.get(key, 0) + needs[key] <= hard[key] for key in needs.keys() & hard.keys())

    counts = Counter(slot.task for slot in slots)
    if quota.spec.scopes or quota.spec.scope_selector:
        return not counts or any(fits({task: count}) for task, count in counts.items())
    return fits(counts)
