"""Each replica of a sharded scheduler holds a Lease, and its NodeShard lasts as long as that."""

import itertools
import math
import time
from typing import NamedTuple

from volcano_py.api.nodeshard import shard_name
from volcano_py.kube.client import Client
from volcano_py.kube.lease import LEASE, Lease, holder

_LABEL = "shard.volcano.sh/scheduler"
_ROLE_LABEL = "shard.volcano.sh/role"
_PREFIX = "volcano-py-shard-"


async def join(
    client: Client, namespace: str, scheduler: str, role: str, seconds: int, *, alone: bool
) -> tuple[str, Lease]:
    """Take the scheduler's first free Lease, or with `alone` wait for its very first.

    Gives the name of the shard that goes with it.
    """
    labels = {_LABEL: scheduler, _ROLE_LABEL: role}
    for number in itertools.count():
        name = shard_name(scheduler, number)
        lease = Lease(client, namespace, _PREFIX + name, seconds, labels)
        if await lease.acquire(wait=alone):
            break
    return name, lease


class _Sighting(NamedTuple):
    """A Lease's version, and when the Lease ends unless that changes."""

    version: str
    ends: float


class LiveReplicas:
    """Judges as a standby does: a Lease ends when it is released, or has stood still too long."""

    def __init__(self, client: Client, namespace: str, seconds: int) -> None:
        self._client = client
        self._namespace = namespace
        self._seconds = seconds
        self._seen: dict[str, _Sighting] = {}
        self.roles: dict[str, str] = {}
        """The role of each shard, by the Leases of the last check."""

    async def check(self, shards: set[str]) -> tuple[set[str], set[str]]:
        """Give the shards whose replicas live, and those whose replicas can no longer write.

        One of `shards` that has no Lease is in neither for a time, since its holder may not know.
        """
        asked = time.monotonic()
        leases = await self._client.items(LEASE, self._namespace, labelSelector=_LABEL)
        now, self.roles = time.monotonic(), {}
        for lease in leases:
            name = lease["metadata"]["name"].removeprefix(_PREFIX)
            version = lease["metadata"]["resourceVersion"]
            self.roles[name] = lease["metadata"]["labels"].get(_ROLE_LABEL, "")
            if name not in self._seen or self._seen[name].version != version:
                seconds = lease["spec"].get("leaseDurationSeconds") or self._seconds
                self._seen[name] = _Sighting(version, now + seconds if holder(lease) else -math.inf)
        listed, unknown = set(self.roles), _Sighting("", now + self._seconds)
        self._seen = {name: self._seen.get(name, unknown) for name in listed | shards}
        ended = {name for name, seen in self._seen.items() if seen.ends <= asked}
        return listed - ended, ended

    async def delete_lease(self, shard: str) -> None:
        """Delete a Lease that has ended, unless it has been taken since."""
        if version := self._seen[shard].version:
            path = LEASE.path(self._namespace, _PREFIX + shard)
            await self._client.delete(path, preconditions={"resourceVersion": version})
