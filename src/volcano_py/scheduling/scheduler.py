"""The core's front door."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import TypeAlias

from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.holds import Purpose
from volcano_py.cluster.pending.queue import Signal
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.actions import ACTIONS
from volcano_py.scheduling.actions.enqueue import admit_all
from volcano_py.scheduling.actions.repair import repair
from volcano_py.scheduling.config import Config
from volcano_py.scheduling.eviction.nomination import restore_nominations
from volcano_py.scheduling.eviction.preemptors import Preemptors
from volcano_py.scheduling.eviction.victim_table import VictimTable
from volcano_py.scheduling.framework.policy import Policy
from volcano_py.scheduling.placement.node_scores import NodeFinder
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.plugins.reservation.reservations import Reservations
from volcano_py.scheduling.recovery.retries import Retries
from volcano_py.scheduling.recovery.survivors import Survivors
from volcano_py.scheduling.recovery.unready import UnreadyGangs
from volcano_py.scheduling.session import Session

Around: TypeAlias = Callable[[str, Steps[None]], Steps[None]]
"""Wraps each action, given its name, so that a caller with a clock can time it."""


class Scheduler:
    def __init__(self, cluster: Cluster, config: Config) -> None:
        self.cluster = cluster
        self.policy = Policy(cluster, ())
        self.survivors = Survivors(cluster)
        self.retries = Retries(cluster.gangs)
        self._unready = UnreadyGangs(cluster)
        self._resumed = False
        self.configure(config)

    def configure(self, config: Config) -> None:
        previous = self.policy.plugins
        self.config = config
        self.policy = Policy(self.cluster, config.tiers)
        for name in self.policy.plugins.keys() & previous.keys():
            self.policy.plugins[name].inherit(previous[name])
        self.finder = NodeFinder(self.cluster.nodes, self.policy)
        self._victim_table = VictimTable(self.cluster, self.policy)
        self._preemptors = Preemptors(self.cluster)
        self._reservations = Reservations(self.policy)
        self._evicts = bool(self.policy.deadlines) or any(ACTIONS[a].evicts for a in config.actions)
        for gang, hold in list(self.cluster.holds.by_gang.items()):
            if not (hold.purpose is Purpose.NOMINATION and self._evicts):
                self.cluster.holds.drop(gang)
        self._unready.review_all()
        self.cluster.scheduling_queue.wake_all()

    def set_node_selector(self, labels: tuple[tuple[str, str], ...]) -> None:
        """Keep to the nodes that have any of these labels. Call before the cache is filled."""
        self.cluster.node_scope = replace(self.cluster.node_scope, selector=labels)
        self.cluster.ownership.beside_instances = True
        self.configure(self.config)

    def set_shard(
        self, shard: frozenset[str], queues: frozenset[str] | None, *, soft: bool
    ) -> None:
        """Keep to these nodes and, unless that is None, to the gangs of these queues."""
        cluster, backoff = self.cluster, self._victim_table.backoff
        cluster.node_scope = replace(cluster.node_scope, shard=shard, soft=soft)
        if queues != cluster.ownership.queues:
            cluster.ownership.queues, self._resumed = queues, False
            cluster.gangs.touch_all(lambda gang: True)
        self.configure(self.config)
        self._victim_table.backoff = backoff
        for gang, hold in list(cluster.holds.by_gang.items()):
            if not all(cluster.node_scope.reaches([seat.node]) for seat in hold.seats):
                cluster.holds.drop(gang)

    def set_replicas(self, name: str, replicas: Mapping[str, frozenset[str]]) -> None:
        """Learn our name among this scheduler's replicas, and the nodes that each uses."""

    @property
    def unfinished(self) -> bool:
        """Whether another session could do more even if nothing changes."""
        return self.cluster.scheduling_queue.restless

    def open(self, now: float) -> Session:
        """Settle the cache and ready the plugins, but decide nothing."""
        self.cluster.settle(now)
        for plugin in self.policy.plugins.values():
            plugin.open_session(now)
        actions, arguments = self.config.actions, self.config.action_arguments
        return Session(
            self.cluster,
            self.policy,
            self.finder,
            actions,
            arguments,
            now,
            self._victim_table,
            self._preemptors,
            self.retries,
        )

    def session(self, now: float, around: Around = lambda name, steps: steps) -> Steps[None]:
        """Decide all that can be decided at this time. Equal inputs give equal plans.

        Nothing may change the cache until the session ends. If it is closed early, the gangs
        that it did not reach stay awake for the next one.
        """
        cluster, config, session = self.cluster, self.config, self.open(now)
        if self._evicts and not self._resumed:
            restore_nominations(session)
        self._resumed = True
        room_freed = Signal.ROOM in cluster.scheduling_queue.signals
        self._requeue(session, room_freed=room_freed)
        yield from repair(session)
        yield from self.survivors.release(session)
        yield from self._unready.release(session)
        yield from self._reservations.before_allocating(session, room_freed=room_freed)
        if "enqueue" not in config.actions:
            admit_all(session)
        # Only a refusal makes a claimant, so eviction comes last wherever it is listed.
        for name in sorted(config.actions, key=lambda name: ACTIONS[name].evicts):
            yield from around(name, ACTIONS[name].run(session))
        yield from self._reservations.after_allocating(session)

    def _requeue(self, session: Session, *, room_freed: bool) -> None:
        cluster = self.cluster
        if room_freed and cluster.holds.by_gang:
            # Held room may be just what its holder, or a short job, waits for.
            borrowers = session.borrowers()
            with Trial(cluster) as trial:
                for gang in list(cluster.holds.by_gang):
                    trial.borrow_hold(gang)
                borrowers = cluster.scheduling_queue.fitting(borrowers, cache(self.finder.fits))
            cluster.scheduling_queue.requeue(self.finder.fits, borrowers)
        else:
            cluster.scheduling_queue.requeue(self.finder.fits)
