"""Evicts pods from nodes that they must leave, though no other gang wants the room."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from volcano_py.api.base import OwnerReference
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import ACTIVE, Pod, State
from volcano_py.scheduling.framework.isolation import isolating
from volcano_py.scheduling.framework.progress import independent, is_recreated
from volcano_py.scheduling.plan import Plan, Steps
from volcano_py.scheduling.session import Session

_RECHECK_SECONDS = 30
_MAX_UNREPORTED = 1000


class EvictionReport(NamedTuple):
    """Tells a Job, or whatever else owns the pods, why they were evicted."""

    namespace: str
    owner: OwnerReference
    message: str


class Evacuation:
    """Looks at the nodes when it is told to, and again for as long as a pod has yet to go."""

    def __init__(self, action: str, *, whole_gangs: bool) -> None:
        self.unreported: deque[EvictionReport] = deque(maxlen=_MAX_UNREPORTED)
        """A background task empties it."""
        self._action = action
        self._whole_gangs = whole_gangs
        self._look_at = math.inf

    def look_again(self) -> None:
        self._look_at = -math.inf

    def run(
        self, session: Session, nodes: Mapping[str, str], leaves_at: Callable[[Gang, Pod], float]
    ) -> Steps[None]:
        """Evict the pods on these nodes whose time to leave has come.

        `nodes` gives the cause for each, such as "has the condition GpuMemWatch". `leaves_at` gives
        a pod's time, which is infinite if it may stay.
        """
        if session.now < self._look_at:
            return
        cluster, leaving = session.cluster, dict[Gang, list[Pod]]()
        looks: dict[Gang, float] = {}
        for name in sorted(nodes):
            for _, pod in sorted(cluster.nodes.by_name[name].pods.items()):
                gang = cluster.gangs.of(pod) if _can_be_moved(pod) else None
                if not (gang and gang.ours) or (time := leaves_at(gang, pod)) == math.inf:
                    continue
                if time <= session.now:
                    leaving.setdefault(gang, []).append(pod)
                    time = session.now + _RECHECK_SECONDS  # It may be forbidden for now, or fail.
                looks[gang] = min(time, looks.get(gang, time))
        for gang, time in looks.items():
            cluster.scheduling_queue.set_alarm(gang, time)
        for gang, pods in leaving.items():
            with isolating(cluster, gang):
                yield self._evict(session, gang, pods, nodes)
        self._look_at = min(looks.values(), default=math.inf)

    def _evict(
        self, session: Session, gang: Gang, pods: list[Pod], causes: Mapping[str, str]
    ) -> Plan | None:
        if self._whole_gangs and not independent(gang):
            members = (pod for _, pod in sorted(gang.pods.items()))
            victims = [pod for pod in members if _can_be_moved(pod)]
            if not _may_evict(session, gang, victims, ()):
                return None
        else:
            # One by one, or a budget that allows one eviction would never let two replicas go.
            victims = []
            for pod in pods:
                if _may_evict(session, gang, [pod], victims):
                    victims.append(pod)
            if not (pods := victims):
                return None
        first, *others = dict.fromkeys(pod.node for pod in pods)
        message = f"evicted since node {first} {causes[first]}"
        if others:
            message += f", and it must leave {len(others)} more of its nodes"
        if (member := pods[0].member) and member.controller:
            self.unreported.append(EvictionReport(gang.namespace, member.controller, message))
        evictions = tuple(session.evict(pod, self._action, message) for pod in victims)
        return Plan(gang.key, evictions=evictions)


def _can_be_moved(pod: Pod) -> bool:
    return pod.state in ACTIVE and is_recreated(pod)


def _may_evict(session: Session, gang: Gang, pods: Sequence[Pod], earlier: Sequence[Pod]) -> bool:
    policy = session.policy
    if any(pod.state is State.BINDING or policy.vetoes(gang, pod) for pod in pods):
        return False
    return policy.may_disrupt(pods, earlier)
