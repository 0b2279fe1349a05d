"""Binds the pods that have shares of HAMi's cards, one at a time on each node.

The kubelet does not tell a device plugin which pod it is starting. So HAMi's guesses: of the pods
on its node that have shares still to hand out, it takes the one with the lowest `vgpu-time`. With
two such pods, each could get the other's shares. A node's next bind therefore waits until the
last pod has been served. All of this is read from the pods, so a new leader knows it too.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from volcano_py.api import vgpu
from volcano_py.api.kinds import Change
from volcano_py.api.pod import PodObject
from volcano_py.scheduling.plan import Bind

PATIENCE_SECONDS = 60


class _Unserved(NamedTuple):
    """A pod with shares that the device plugin has not handed out."""

    node: str
    time: int | None
    awaited: bool
    """Whether the kubelet has yet to admit it."""
    abandoned: bool
    """Whether the kubelet will never ask for its shares, as after rejecting the pod."""

    @classmethod
    def of(cls, pod: PodObject) -> "_Unserved | None":
        notes = pod.metadata.annotations
        if not any(vgpu.parse_shares(notes.get(vgpu.TO_ALLOCATE, ""))):
            return None
        node, status = notes.get(vgpu.ASSIGNED_NODE, ""), pod.status
        served = any(map(vgpu.needs_device_plugin, pod.spec.containers))
        live = served and pod.spec.node_name == node and status.phase in ("Pending", "Running")
        return cls(node, vgpu.assigned_time(notes), live and not status.start_time, not live)


@dataclass
class _Line:
    binds: dict[str, Bind] = field(default_factory=dict)
    """By pod, oldest first. Each stays until its outcome shows."""
    sent: str | None = None
    unserved: dict[str, _Unserved] = field(default_factory=dict)
    timer: asyncio.TimerHandle | None = None

    @property
    def blocker(self) -> str | None:
        """The pod that the next bind waits for."""
        return self.sent or next((key for key, pod in self.unserved.items() if pod.awaited), None)

    def next_time(self, now: int) -> int:
        """Later than the pods that may still be served, and earlier than those that never will."""
        timed = [(pod.time, pod.abandoned) for pod in self.unserved.values() if pod.time]
        later = [given + 1 for given, abandoned in timed if not abandoned]
        earlier = [given - 1 for given, abandoned in timed if abandoned]
        return min([max([now, *later]), *earlier])

    def stop_timer(self) -> None:
        if self.timer:
            self.timer.cancel()
        self.timer = None


class VgpuLines:
    """A bind that waits in a line keeps its room in the cache, as any bind in flight does."""

    def __init__(self, send: Callable[[Bind], None], fail: Callable[[Bind, str], None]) -> None:
        self._send = send
        self._fail = fail
        self._lines: defaultdict[str, _Line] = defaultdict(_Line)
        self._binds: dict[str, Bind] = {}
        """Those of all lines, by pod."""
        self._unserved_on: dict[str, str] = {}
        """The node of each unserved pod."""

    def submit(self, bind: Bind) -> None:
        if earlier := self._binds.get(bind.pod):
            self.forget(earlier)
        self._binds[bind.pod] = self._lines[bind.node].binds[bind.pod] = bind
        self._advance(bind.node)

    def forget(self, bind: Bind) -> None:
        """Call when the outcome of a bind is known."""
        if (known := self._binds.get(bind.pod)) and known.uid == bind.uid:
            line = self._lines[known.node]
            del self._binds[bind.pod], line.binds[bind.pod]
            if line.sent == bind.pod:
                line.sent = None
            self._advance(known.node)

    def observe(self, change: Change[PodObject]) -> None:
        """Take an event of the watch of pods."""
        key, pod = change.key, change.object
        if (node := self._unserved_on.pop(key, None)) is not None:
            del self._lines[node].unserved[key]
        if pod and vgpu.TO_ALLOCATE in pod.metadata.annotations and (new := _Unserved.of(pod)):
            self._unserved_on[key] = new.node
            self._lines[new.node].unserved[key] = new
        bind = self._binds.get(key)
        if bind and (pod is None or pod.metadata.uid != bind.uid or pod.spec.node_name):
            self.forget(bind)
        if node is not None:
            self._advance(node)

    def _advance(self, node: str) -> None:
        line = self._lines[node]
        if line.binds and not line.blocker:
            line.stop_timer()
            line.sent = next(iter(line.binds))
            self._send(_stamped(line.binds[line.sent], line))
        if not line.binds:
            line.stop_timer()
        elif not line.timer:
            loop = asyncio.get_running_loop()
            line.timer = loop.call_later(PATIENCE_SECONDS, self._give_up, node)
        if not (line.binds or line.unserved):
            del self._lines[node]

    def _give_up(self, node: str) -> None:
        """The pods that still wait are placed anew, and say why."""
        line = self._lines[node]
        reason = f"its kubelet has not admitted the vGPU pod {line.blocker} in {PATIENCE_SECONDS} s"
        line.timer = None
        for bind in [bind for bind in line.binds.values() if bind.pod != line.sent]:
            self.forget(bind)
            self._fail(bind, reason)


def _stamped(bind: Bind, line: _Line) -> Bind:
    now = int(time.time())
    stamps = (vgpu.ASSIGNED_TIME, str(line.next_time(now))), (vgpu.BIND_TIME, str(now))
    return bind._replace(annotations=(*bind.annotations, *stamps))
