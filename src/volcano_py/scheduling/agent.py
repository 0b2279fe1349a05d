"""The agent scheduler's session: single pods by priority, then as they came, with no queues."""

from collections.abc import Mapping
from dataclasses import replace

from volcano_py.cluster.arrays import RULED_OUT
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.scope.node_scope import named, rendezvous
from volcano_py.scheduling.actions.allocate import try_minimum
from volcano_py.scheduling.config import Config
from volcano_py.scheduling.framework.isolation import isolating
from volcano_py.scheduling.placement.node_scores import NodeFinder
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.scheduler import Around, Scheduler
from volcano_py.scheduling.session import Session

_PATIENCE_SECONDS = 1.0
# Each pod belongs first to one replica, its owner. If the owner has a backlog, the others wait
# longer before they step in, since a race for the same pods would slow both.
_PATIENCE_PER_POD_AHEAD = 0.005


class AgentScheduler(Scheduler):
    """A Scheduler whose session only places pods, and divides them among its replicas."""

    def __init__(self, cluster: Cluster, config: Config) -> None:
        self._name = ""
        self._replicas: Mapping[str, frozenset[str]] = {}
        self._deferred: dict[Gang, float] = {}
        """For each gang, the time until which we leave it to another replica."""
        super().__init__(cluster, config)
        cluster.gangs.followers[AgentScheduler] = self._note

    def configure(self, config: Config) -> None:
        super().configure(config)
        # Only a GangQueue wakes the next gang of an equivalence class, and our session has none. So
        # every gang is parked alone.
        self.policy.equivalence.opaque_gangs = True
        everywhere = replace(self.cluster.node_scope, shard=None)
        self._everywhere = NodeFinder(self.cluster, self.policy.filters_only(everywhere))

    def set_replicas(self, name: str, replicas: Mapping[str, frozenset[str]]) -> None:
        if (name, replicas) != (self._name, self._replicas):
            self._name, self._replicas = name, replicas
            self.cluster.scheduling_queue.wake_all()
            for gang in self._deferred:
                self.cluster.scheduling_queue.wake(gang)

    def session(self, now: float, around: Around = lambda name, steps: steps) -> Steps[None]:
        session = self.open(now)
        yield from self._requeue(session)
        yield from around("allocate", self._allocate(session))

    def _allocate(self, session: Session) -> Steps[None]:
        waiting, shared = self.cluster.scheduling_queue, len(self._replicas) > 1
        for gang in sorted(waiting.active, key=lambda gang: -gang.spec.priority):
            with isolating(self.cluster, gang):
                ahead = self._replicas_ahead(gang) if shared else []
                gang.admission.admit()
                if fault := self.cluster.faults.refusal(gang):
                    session.refuse(gang, fault)
                elif ahead and self._defers(gang, ahead, session.now):
                    gang.refusal = None
                    waiting.forget(gang)
                elif refusal := (yield from try_minimum(session, gang, borrowing=True)):
                    session.refuse(gang, refusal)
                    if ahead:
                        gang.refusal = None  # Only its owner says why it waits.
                else:
                    continue  # Yielding its plan has let the caller pause.
            yield None

    def _replicas_ahead(self, gang: Gang) -> list[str]:
        order = rendezvous(gang.key, self._replicas)
        return order[: order.index(self._name)]

    def _defers(self, gang: Gang, ahead: list[str], now: float) -> bool:
        """Whether a replica that comes before us has room for the pod, and time to bind it."""
        (pod,) = gang.pending.values()
        patience = _PATIENCE_SECONDS + _PATIENCE_PER_POD_AHEAD * len(self._deferred)
        until = self._deferred.get(gang, now + patience)
        if until <= now:
            if not pod.needs:
                return False
            until = now + patience  # Its owner may be waiting for a volume.
        feasible, nodes = self._everywhere.scores(pod) > RULED_OUT, self.cluster.nodes
        if self.cluster.node_scope.soft or any(
            feasible[named(nodes, self._replicas[name])].any() for name in ahead
        ):
            self._deferred[gang] = until
            self.cluster.scheduling_queue.set_alarm(gang, until)
            return True
        return False

    def _note(self, gang: Gang) -> None:
        if not gang.pending:
            self._deferred.pop(gang, None)
