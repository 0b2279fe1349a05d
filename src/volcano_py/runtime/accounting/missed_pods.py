"""Bills the pods that were deleted while no scheduler ran.

No list shows them any more, but the API server keeps the last few minutes of a watch. So each page
of the ledger says how far the pod watch had got, and a new process watches again from there.
"""

import contextlib
from collections import deque
from collections.abc import AsyncIterator

from pydantic import ValidationError

from volcano_py.accounting.lag import MAX_LAG_SECONDS
from volcano_py.accounting.meter import UsageMeter
from volcano_py.api import keys, vgpu
from volcano_py.api.pod import POD, PodObject
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.odd_pods import checked_record
from volcano_py.kube.client import ApiError, Client
from volcano_py.kube.decoding import decode
from volcano_py.runtime.accounting import endings
from volcano_py.runtime.accounting.charges import charges_of

_WATCH_SECONDS = 2


class WatchPositions:
    """The resource version that the pod watch had reached in each of the last seconds."""

    def __init__(self) -> None:
        self._reached: deque[tuple[int, int]] = deque(maxlen=2 * MAX_LAG_SECONDS)

    def note(self, second: int, version: int) -> None:
        if not self._reached or self._reached[-1][0] < second:
            self._reached.append((second, version))

    def before(self, second: int) -> int:
        """A version older than all that happened from that second on. 0 if none is known."""
        return max((version for time, version in self._reached if time < second), default=0)


async def deleted_between(client: Client, after: int, until: int) -> AsyncIterator[PodObject]:
    """The last state of each pod that was deleted between two resource versions."""
    began = 0
    while began < after < until:  # A watch that brings nothing new has reached the present.
        began = after
        params = {"watch": "1", "resourceVersion": str(after)}
        params["timeoutSeconds"] = str(_WATCH_SECONDS)
        stream = client.stream(POD.path(), params, 10 * _WATCH_SECONDS)
        async with contextlib.aclosing(stream):
            async for event in (decode(line) async for lines in stream for line in lines):
                seen = event["object"]
                if event["type"] == "ERROR":
                    raise ApiError(seen.get("code", 500), seen.get("message", ""))
                if (after := int(seen["metadata"]["resourceVersion"])) > until:
                    return
                if event["type"] == "DELETED":
                    with contextlib.suppress(ValidationError):  # Only this pod goes unbilled.
                        yield PodObject.model_validate(seen)


def meter_deleted(cluster: Cluster, meter: UsageMeter, seen: PodObject, now: int) -> None:
    """Meter a pod from its last state alone. Its claims and its shares of cards are not known."""
    metadata, agent = seen.metadata, seen.spec.scheduler_name in keys.AGENT_SCHEDULER_NAMES
    queue_name = metadata.annotations.get(keys.PLACED_IN)
    if not (seen.spec.node_name and (cluster.ownership.speaks_for_all if agent else queue_name)):
        return
    # The cache would have no use for a pod that has ended and is deleted, and gives no record.
    present = metadata.model_copy(update={"deletion_timestamp": None})
    names = keys.AGENT_SCHEDULER_NAMES if agent else cluster.scheduler_names
    pod = checked_record(seen.model_copy(update={"metadata": present}), names, (), cluster.faults)
    deleted = metadata.deletion_timestamp
    ended = endings.finished_at(seen) if seen.status.phase in ("Succeeded", "Failed") else None
    if pod is None or not pod.member or vgpu.NUMBER in pod.shape.request:
        return
    since = endings.bound_at(seen, now)
    until = max(min(ended or (int(deleted.timestamp()) if deleted else since), now), since)
    queue = cluster.queues.find(pod.namespace, queue_name) if queue_name and not agent else None
    for charge in charges_of(cluster, queue, pod):
        meter.take(charge.account, charge.level, since)
        meter.release(charge.account, charge.level, until)
