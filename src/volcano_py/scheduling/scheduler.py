"""The core's front door: a cache and a config go in, and plans come out."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.holds import Hold, Purpose
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.actions import ACTIONS
from volcano_py.scheduling.actions.enqueue import admit_all
from volcano_py.scheduling.actions.repair import repair
from volcano_py.scheduling.config import Config
from volcano_py.scheduling.eviction.moves import drop_move_hold
from volcano_py.scheduling.eviction.nomination import restore_nominations
from volcano_py.scheduling.eviction.promises import publish_promises
from volcano_py.scheduling.eviction.revocation import revoke
from volcano_py.scheduling.framework.policy import Policy
from volcano_py.scheduling.memory.backoff import Backoff
from volcano_py.scheduling.memory.preemptors import Preemptors
from volcano_py.scheduling.memory.retries import Retries
from volcano_py.scheduling.memory.victim_table import VictimTable
from volcano_py.scheduling.placement.node_scores import NodeFinder
from volcano_py.scheduling.plan import Plan, Steps, finish
from volcano_py.scheduling.recovery.survivors import Survivors
from volcano_py.scheduling.recovery.time_limits import TimeLimits
from volcano_py.scheduling.recovery.unready import UnreadyGangs
from volcano_py.scheduling.session import AroundAllocation, Evacuator, EvictionDelay, Session

Around: TypeAlias = Callable[[str, Steps[None]], Steps[None]]
"""Wraps each action, given its name, so that a caller with a clock can time it."""

_MAX_SESSIONS_AT_ONCE = 1000
_GANGS_PER_PAUSE = 200


class Scheduler:
    """Runs sessions on a cache, and keeps what must outlive one: plugins, caches and back-offs.

    It does no I/O and reads no clock. The live loop, `explain` and the simulator all drive it.
    """

    def __init__(self, cluster: Cluster, config: Config) -> None:
        self.cluster = cluster
        self.config = config
        self.policy = Policy(cluster, ())
        self.survivors = Survivors(cluster)
        self.retries = Retries(cluster.gangs)
        self._unready = UnreadyGangs(cluster)
        self._time_limits = TimeLimits(cluster)
        self._backoff = Backoff()
        self._preemptors = Preemptors(cluster)
        self._victim_table = VictimTable(cluster, self.policy, self._preemptors)
        self._open_session: Session | None = None
        """The last session, if it has not come to its end."""
        self._resumed = False
        self.configure(config)

    def session(self, now: float, around: Around = lambda name, steps: steps) -> Steps[None]:
        """Decide all that can be decided at this time. Equal inputs give equal plans.

        Nothing may change the cache until the session ends. If it is closed early, the gangs
        that it did not reach stay active, and the next one makes room for those that it refused.
        """
        waiting, actions = self.cluster.scheduling_queue, self.config.actions

        # 1. Work out what follows from the changes. A new leader also finds evictions under way.
        session = yield from self._opening(now)
        self._take_over(session)
        if self._evicts and not self._resumed:
            restore_nominations(session)
        self._resumed = True

        # 2. Wake the unschedulable gangs that those changes could help.
        room_freed = waiting.room_freed
        yield from self._requeue(session)

        # 3. Mend or release the gangs that hold room and cannot work, and evict what may not stay.
        yield from self._time_limits.enforce(session)
        yield from repair(session)
        yield from self.survivors.release(session)
        yield from self._unready.release(session)
        yield from revoke(session)
        for plugin in self.policy.having(Evacuator):
            yield from plugin.evacuate(session)

        # 4. Let plugins hold the room that was freed, before others take it.
        for plugin in self.policy.having(AroundAllocation):
            yield from plugin.before_allocating(session, room_freed=room_freed)
        if waiting.room_freed:  # A hold has moved or ended.
            yield from self._requeue(session)

        # 5. Admit gangs to their queues, and place those that fit.
        if "enqueue" not in actions:
            yield from admit_all(session)
        for name in (name for name in actions if not ACTIONS[name].evicts):
            yield from around(name, ACTIONS[name].run(session))

        # 6. Make room for those that were refused.
        if self._evicts:
            if self._preemptors.take_recheck(now):
                yield from self._victim_table.announce_releases(now)
            due = yield from self._preemptors.due(session.refused, now, self.finder.most_ever)
            session.preemptors = [gang for gang in due if not self._is_delayed(gang, now)]
            if session.preemptors:
                yield from self._victim_table.catch_up(now)
        for name in (name for name in actions if ACTIONS[name].evicts):
            yield from around(name, ACTIONS[name].run(session))
        publish_promises(session)

        # 7. Let plugins hold room for the gangs that still wait.
        for plugin in self.policy.having(AroundAllocation):
            yield from plugin.after_allocating(session)
        self._open_session = None

        # 8. Note whom this session's own plans may have helped, for the next one.
        waiting.poll()

    def open(self, now: float) -> Session:
        """Settle the cache and ready the plugins, but decide nothing."""
        return finish(self._opening(now))

    def _opening(self, now: float) -> Steps[Session]:
        yield from self._settle(now)
        self.policy.open_session(now)
        if self.cluster.gangs.unsettled:  # A plugin has said that its answers changed.
            yield from self._settle(now)
        self.policy.divide_shares()
        return Session(
            self.cluster,
            self.policy,
            self.finder,
            self.config.actions,
            self.config.action_arguments,
            now,
            self._victim_table,
            self._backoff,
            self.retries,
        )

    def _take_over(self, session: Session) -> None:
        """Count as just refused the gangs for which a session that was cut short made no room."""
        cut_short, self._open_session = self._open_session, session
        for gang in (*cut_short.refused, *cut_short.preemptors) if cut_short else ():
            if gang.refusal and gang in self.cluster.scheduling_queue.unschedulable:
                session.refused[gang] = gang.refusal

    @property
    def unfinished(self) -> bool:
        """Whether another session could do more even if no time passes."""
        cluster = self.cluster
        return (
            cluster.scheduling_queue.has_work
            or cluster.gangs.unsettled
            or self._preemptors.unfinished
            or self._open_session is not None
        )

    @property
    def next_wakeup(self) -> float:
        """When a session could next do more even if nothing changes."""
        recheck = self._preemptors.next_check if self._evicts else math.inf
        return min(self.cluster.scheduling_queue.alarms.next, self.policy.expires_at, recheck)

    def run_until_idle(self, now: float, carry_out: Callable[[list[Plan]], None]) -> int:
        """Run sessions at one instant until nothing is left to do. For callers with no API server.

        `carry_out` gets each session's plans, and applies to the cache what would come of them.
        Returns how many steps the sessions took, which measures their work without a clock.
        """
        work = 0
        for _ in range(_MAX_SESSIONS_AT_ONCE):
            steps = list(self.session(now))
            work += len(steps)
            carry_out(plans := [plan for plan in steps if plan])
            if not (plans or self.unfinished):
                return work
        raise RuntimeError(f"the cluster has not settled after {_MAX_SESSIONS_AT_ONCE} sessions")

    def configure(self, config: Config) -> None:
        """Build the plugins anew. Held room and back-offs stay, unless nothing would tend them."""
        cluster, previous = self.cluster, self.policy
        if config != self.config:
            cluster.nodes.edits += 1
        self.config = config
        arguments: Mapping[str, Any] = config.action_arguments
        cluster.models.set_label(arguments["allocate"].model_label)
        cluster.gangs.set_queue_from_namespace(arguments["enqueue"].queue_from_namespace)
        self.policy = cluster.policy = Policy(cluster, config.tiers)
        for name in self.policy.plugins.keys() & previous.plugins.keys():
            self.policy.plugins[name].inherit(previous.plugins[name])
        self.finder = NodeFinder(cluster, self.policy)
        self._victim_table.set_policy(self.policy)
        self._evicts = bool(self.policy.deadlines) or any(ACTIONS[a].evicts for a in config.actions)
        self._preemptors.clear()
        plugins, nodes = self.policy.plugins.values(), cluster.nodes
        nodes.all_is_read = self.policy.has_third_party
        nodes.read_labels.update(key for plugin in plugins for key in plugin.node_labels)
        nodes.read_annotations = frozenset(k for plugin in plugins for k in plugin.node_annotations)
        self._drop_untended_holds()
        for gang in cluster.gangs if previous.has_traits or self.policy.has_traits else ():
            cluster.assign_traits(gang)
            cluster.gangs.touch(gang.key)
        self._unready.review_all()
        cluster.scheduling_queue.wake_all()

    def set_node_selector(self, labels: tuple[tuple[str, str], ...]) -> None:
        """Keep to the nodes that have any of these labels. Call before the cache is filled."""
        self.cluster.node_scope = replace(self.cluster.node_scope, selector=labels)
        self.cluster.ownership.beside_instances = True
        self.configure(self.config)

    def set_shard(
        self, shard: frozenset[str], queues: frozenset[str] | None, *, soft: bool
    ) -> None:
        """Keep to these nodes and, unless that is None, to the gangs of these queues."""
        cluster, before = self.cluster, self.cluster.node_scope
        cluster.node_scope = replace(before, shard=shard, soft=soft)
        if cluster.node_scope != before:
            cluster.nodes.edits += 1
        if queues != cluster.ownership.queues:
            cluster.ownership.queues, self._resumed = queues, False
            cluster.gangs.touch_all(lambda gang: True)
        self.configure(self.config)

    def set_replicas(self, name: str, replicas: Mapping[str, frozenset[str]]) -> None:
        """Learn our name among this scheduler's replicas, and the nodes that each uses."""

    def _is_delayed(self, gang: Gang, now: float) -> bool:
        delays = self.policy.having(EvictionDelay)
        until = max((plugin.evicts_after(gang) for plugin in delays), default=now)
        if until > now:
            self.cluster.scheduling_queue.set_alarm(gang, until)
        return until > now

    def _drop_untended_holds(self) -> None:
        """Drop the holds that nothing in the config would end, and those outside the shard."""
        tended = {
            Purpose.REPAIR: True,
            Purpose.NOMINATION: self._evicts,
            Purpose.RESERVATION: bool(self.policy.deadlines),
            Purpose.PROVISIONING: True,  # It expires by itself.
        }
        cluster = self.cluster
        for hold in list(cluster.holds):
            in_shard = all(cluster.node_scope.reaches([seat.node]) for seat in hold.seats)
            if isinstance(hold, Hold):
                if not (in_shard and tended[hold.purpose]):
                    cluster.holds.drop(hold.gang)
            elif not (in_shard and self._evicts):
                drop_move_hold(cluster, hold)

    def _requeue(self, session: Session) -> Steps[None]:
        cluster, waiting = self.cluster, self.cluster.scheduling_queue
        waiting.poll()
        helped = yield from _gathered(waiting.gaining_room(self.finder.eligible))
        if waiting.room_freed and cluster.holds:
            # Held room may be just what its holder, or a short job, waits for.
            held = cluster.holds.nodes()
            with Trial(cluster) as trial:
                trial.borrow_all_holds()
                fitting = yield from _gathered(waiting.gaining_room(self.finder.eligible, held))
            helped += filter(session.may_borrow, fitting)
        waiting.requeue(helped)

    def _settle(self, now: float) -> Steps[None]:
        """In parts, since a first list or a burst touches very many gangs."""
        self.cluster.settle(now, _GANGS_PER_PAUSE)
        while self.cluster.gangs.unsettled:
            yield None
            self.cluster.settle(now, _GANGS_PER_PAUSE)


def _gathered(gangs: Iterable[Gang | None]) -> Steps[list[Gang]]:
    """Collect the gangs, and pass the pauses on."""
    found = []
    for gang in gangs:
        if gang:
            found.append(gang)
        else:
            yield None
    return found
