"""Our placed pods as columns, so that judging what eviction could free needs no loop over pods."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from volcano_py.cluster.arrays import Counts, Mask, Rows, Scores
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.nodes.nodes import Node
from volcano_py.cluster.pods.pod import DEFAULT_GRACE_SECONDS, Pod, State
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.queues.queue import Queue
from volcano_py.cluster.scope.node_scope import NodeScope, named
from volcano_py.cluster.supplies.devices.gpus import asked_parts
from volcano_py.scheduling.framework import progress
from volcano_py.scheduling.framework.checkpoints import RESTART_SECONDS, checkpoints_on_termination
from volcano_py.scheduling.framework.policy import Policy
from volcano_py.scheduling.memory.preemptors import Preemptors
from volcano_py.scheduling.memory.trim_order import Standing, standings
from volcano_py.scheduling.plan import Steps

_COLUMNS = np.dtype(
    [
        ("row", np.intp),  # Negative in an unused entry, and for a pod whose node is gone.
        ("gang", np.intp),  # The entry of its gang's first pod.
        ("size", np.intp),
        ("queue", np.intp),
        ("priority", np.int64),
        ("worth", np.float64),
        ("started", np.float64),
        ("at_risk_since", np.float64),
        ("drained_for", np.float64),  # How long it was overdue, and so could have room held.
        ("ends", np.float64),  # By what it stated, so it can be held to this.
        ("learned_run_time", np.float64),
        ("protected_until", np.float64),
        ("tiebreak", np.int64),  # Entries are reused, so their order must decide nothing.
        ("willing", np.bool_),  # It has not opted out, and no bind or eviction is under way.
        ("evictable", np.bool_),  # Besides, no plugin protects it, and it is within the shard.
        ("evictable_later", np.bool_),  # As far as is known, once `protected_until` has passed.
        ("elastic", np.bool_),
        ("coordinates", np.bool_),
        ("seniority", np.intp),
        ("grace", np.float64),
        ("never_preempts", np.bool_),
        ("serves_for_ever", np.bool_),
        ("movable", np.bool_),
        ("independent", np.bool_),
        ("checkpoints", np.bool_),  # It saves its work when it is evicted.
    ],
    align=True,
)
_ALL = slice(None)
_MAX_UNREAD = 20_000
_GANGS_PER_PAUSE = 500
_VETO_RECHECK_SECONDS = 10
_LONGEST_DRAIN_SECONDS = 3600
_MODEST_SHARE = 0.08
RETRY_SECONDS = 600
"""A pod whose eviction failed is left alone this long, or it would be tried without pause."""


class VictimTable:
    """One entry for each of our placed pods. The victim rules that all actions share are here.

    It is built when first needed, and then brought up to date from the gangs that changed.
    """

    def __init__(self, cluster: Cluster, policy: Policy, preemptors: Preemptors) -> None:
        self._preemptors = preemptors
        self._wider_scope: NodeScope | None = None
        self._judged: object = None
        self._next_release = math.inf
        self._announced_at = -math.inf
        self._cluster = cluster
        self._policy = policy
        self._layout: list[Node] | None = None
        self._resources: dict[str, int] = {}
        self._evicted: dict[str, tuple[float, str]] = {}
        """By UID, until when each is left alone, and the key of its gang."""
        self._rules_revision = -1
        self._cluster_worth = 0.0
        self._changed: dict[Gang, None] = {}
        self._cheap: dict[tuple[float, float], Mask] = {}
        """The last answer of `losing_at_most`, which each action asks for each queue."""
        self._at_risk: tuple[float, Scores] | None = None
        cluster.gangs.followers[VictimTable] = self._note

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self._columns[column]

    def _note(self, gang: Gang) -> None:
        if self._layout is not None:
            self._changed[gang] = None
            most = max(_MAX_UNREAD, 2 * len(self._cluster.gangs.by_key))
            if len(self._changed) > most:  # Nobody reads, so stop keeping up.
                self._layout, self._changed = None, {}

    def set_policy(self, policy: Policy) -> None:
        self._policy, self._layout = policy, None

    @contextmanager
    def reaching(self, scope: NodeScope) -> Iterator[None]:
        """Within the block, pods count as evictable as if these were the scheduler's nodes."""
        self._wider_scope = scope
        try:
            yield
        finally:
            self._wider_scope = None

    def note_eviction(self, pod: Pod, now: float) -> None:
        assert pod.member
        self._evicted[pod.uid] = now + RETRY_SECONDS, pod.member.gang_key

    def catch_up(self, now: float) -> Steps[None]:
        """Do the bulk of `refresh` with pauses, since the first time it reads every pod."""
        self._follow_nodes()
        while len(self._changed) > _GANGS_PER_PAUSE:
            self._update(
                dict.fromkeys(self._changed.popitem()[0] for _ in range(_GANGS_PER_PAUSE)), now
            )
            yield None

    def _follow_nodes(self) -> None:
        cluster = self._cluster
        if (
            self._layout is None
            or self._resources != cluster.nodes.resources
            or self._rules_revision != cluster.rules_revision
        ):
            self._reset()
        elif self._layout is not cluster.nodes.rows:
            self._renumber(self._layout)

    def refresh(self, now: float) -> None:
        """Bring the table up to date. Call outside any trial that has placed or evicted a pod."""
        cluster = self._cluster
        self._follow_nodes()
        if self._cluster_worth != (worth := progress.worth(cluster.nodes.total)):
            self._cluster_worth = worth
            self._forget_answers()
        for uid in list(takewhile(lambda uid: self._evicted[uid][0] <= now, self._evicted)):
            if gang := cluster.gangs.by_key.get(self._evicted.pop(uid)[1]):
                self._changed[gang] = None
        if self._changed:
            changed, self._changed = self._changed, {}
            self._update(changed, now)
        scope = self._wider_scope or cluster.node_scope
        # What `protects` says may change at any time, so it holds for one session only.
        setting = scope, self._policy.sessions if self._policy.protections else None
        if setting != self._judged or now >= self._next_release:
            self._judged = setting
            self._judge(scope, now)
        self._preemptors.recheck_at(self._next_release)

    def announce_releases(self, now: float) -> Steps[None]:
        """Tell the scheduling queue of the pods whose protection has ended since the last call."""
        yield from self.catch_up(now)
        self.refresh(now)
        waiting, until = self._cluster.scheduling_queue, self["protected_until"]
        released = np.flatnonzero(self["evictable"] & (until > self._announced_at))
        self._announced_at = now
        if self._policy.protections or len(released) > _GANGS_PER_PAUSE:
            waiting.victim_changes.note_anything()
            return
        for entry in released.tolist():
            gang, pod = self.member(entry)
            waiting.victim_changes.note(pod.shape.request, pod.node)
            waiting.victim_changes.note_gang(gang)

    def _judge(self, scope: NodeScope, now: float) -> None:
        evictable = self["willing"].copy()
        if scope.shard is not None and not scope.soft:
            inside = np.append(named(self._cluster.nodes, scope.shard), False)[self["row"]]
            evictable &= np.bincount(self["gang"], inside)[self["gang"]] > 0
        protected = evictable & (self["protected_until"] > now)
        self._next_release = self["protected_until"].min(where=protected, initial=math.inf)
        self["evictable_later"][:] = protected & np.isfinite(self["protected_until"])
        evictable &= ~protected
        for plugin in self._policy.protections:
            for entry in np.flatnonzero(evictable).tolist():
                if plugin.protects(self.member(entry)[1]):
                    evictable[entry] = False
                    self._next_release = min(self._next_release, now + _VETO_RECHECK_SECONDS)
        self["evictable"][:] = evictable

    def _update(self, changed: dict[Gang, None], now: float) -> None:
        self._forget_answers()
        stale = [entry for gang in changed for entry in self._entries.pop(gang, ())]
        self._table["row"][stale], self._table["willing"][stale] = -1, False
        for entry in stale:
            self.members[entry] = None
        self._unused += stale
        for gang in changed:
            self._owner_pods.pop(gang, None)
        if gangs := [gang for gang in changed if gang.active]:
            self._enter(gangs, now)

    def entries_of(self, gang: Gang) -> list[int]:
        return self._entries.get(gang, [])

    def member(self, entry: int) -> tuple[Gang, Pod]:
        found = self.members[entry]
        assert found
        return found

    def by_node(self, entries: Rows) -> Rows:
        """Sort entries by node, and the same way in every process, so that sums of floats agree."""
        return entries[np.lexsort((self["tiebreak"][entries], self["row"][entries]))]

    def gang_order(self, gangs: Rows) -> Counts:
        """Breaks ties between gangs, given by number: by the node of each one's first pod."""
        order: Counts = (self["row"][gangs] << 32) + self["tiebreak"][gangs]
        return order

    def lost_work(self, now: float) -> Scores:
        """The accelerator-seconds that evicting each pod would lose. A new pod loses 1 s."""
        seconds = np.maximum(now - self["at_risk_since"], 0) + 1
        seconds += self._drains()
        seconds[self["checkpoints"]] = RESTART_SECONDS
        lost: Scores = self["worth"] * seconds
        return lost

    def _drains(self) -> Scores:
        """A drain counts as lost work, since an eviction would make another one necessary.

        Only for a gang of modest size: too much other work waits while a larger one runs.
        """
        drained_for: Scores = self["drained_for"]
        if not drained_for.any():
            return drained_for
        return np.where(self.gang_worths() > _MODEST_SHARE * self._cluster_worth, 0, drained_for)

    def gang_worths(self) -> Scores:
        """For each entry, the worth of all its gang's placed pods."""
        by_gang = np.bincount(self["gang"], self["worth"] * (self["row"] >= 0))
        worths: Scores = by_gang[self["gang"]]
        return worths

    def prices(self, now: float) -> Scores:
        """What evicting each pod costs, in accelerator-seconds.

        That is its lost work, the time that its room idles in an unusually long grace period, and
        the work of the pods that should go before it or would go with it.
        """
        lost = self.lost_work(now) * (self["row"] >= 0)
        prices: Scores = lost + self["worth"] * (self["grace"] - DEFAULT_GRACE_SECONDS).clip(0)
        for seniority in range(1, int(self["seniority"].max(initial=0)) + 1):
            juniors = np.bincount(self["gang"], lost * (self["seniority"] < seniority))
            prices += juniors[self["gang"]] * (self["seniority"] == seniority)
        for owned, key in self._owner_pods.items():
            owner = self._cluster.pods.get(key)
            gang = owner and self._cluster.gangs.of(owner)
            for entry in self.entries_of(gang) if gang and gang is not owned else ():
                if self.member(entry)[1] is owner:
                    prices[entry] += lost[self.entries_of(owned)].sum()
        return prices

    def expected_ends(self, now: float) -> Scores:
        """`ends`, or sooner by a learned run time, which doubles each time that it is outlived.

        Run times have a long tail: what has run for a day is likely to run for many hours more.
        """
        learned, age = self["learned_run_time"], now - self["started"]
        doublings = np.floor(np.log2((age / learned.clip(1)).clip(0.5))) + 1
        ends: Scores = np.minimum(self["ends"], self["started"] + learned * 2**doublings)
        return ends

    def work_at_risk(self, now: float, entries: list[int] | slice = _ALL) -> Scores:
        """The lost work that maxLostHours limits. Servers have none."""
        if self._at_risk is None or self._at_risk[0] != now:
            counts = (self["row"] >= 0) & ~self["serves_for_ever"]
            self._at_risk = now, self.lost_work(now) * counts
        return self._at_risk[1][entries]

    def losing_at_most(self, hours: float | None, now: float) -> Mask:
        """The entries that lose no more accelerator-hours, with the pods that must go with them."""
        if hours is None:
            return np.ones(len(self._table), bool)
        if (hours, now) not in self._cheap:
            lost, alone = self.work_at_risk(now), self["independent"] | self["elastic"]
            whole = np.bincount(self["gang"], lost)[self["gang"]]
            self._cheap = {(hours, now): np.where(alone, lost, whole) <= hours * 3600}
        return self._cheap[hours, now]

    def room_without(self, entries: Rows, at_most: int | None = None) -> Scores:
        """Resource by node: what would be free once these pods had gone.

        With `at_most`, an upper bound for when only so many of them may go.
        """
        free, rows = self._cluster.nodes.free, self["row"][entries]
        freed = [np.bincount(rows, amounts, free.shape[1]) for amounts in self.requests[entries].T]
        if at_most is not None:
            largest = np.zeros(free.shape[::-1])
            np.maximum.at(largest, rows, self.requests[entries])
            freed = list(np.minimum(freed, at_most * largest.T))
        return np.array(freed, dtype=np.float64) + free.astype(np.float64)

    def held(self, entries: Mask, resource: str) -> float:
        """What these pods have in all, of a resource of nodes or of a class of devices."""
        column = self._resources.get(resource)
        asked = 0.0 if column is None else float(self.requests[:, column] @ entries)
        if not self._cluster.devices.reach.inventory.may_cost(resource):
            return asked
        pods = (self.member(entry)[1] for entry in np.flatnonzero(entries).tolist())
        costs = {cost for pod in pods for cost in pod.costs}
        return asked + sum(cost.amounts.get(resource, 0) for cost in costs)

    def vector(self, shape: Shape) -> list[float]:
        return [shape.request.get(name, 0) for name in self._cluster.nodes.resources]

    def _renumber(self, old: list[Node]) -> None:
        """Follow a change of the nodes without reading every pod again."""
        rows, self._layout = self["row"], self._cluster.nodes.rows
        self._forget_answers()
        rows[:] = np.array([*(node.row for node in old), -1])[rows]
        for entry in np.flatnonzero(rows < 0).tolist():  # Its node may have come back.
            if found := self.members[entry]:
                self._changed[found[0]] = None

    def _reset(self) -> None:
        cluster = self._cluster
        self._resources = cluster.nodes.resources
        self._layout = cluster.nodes.rows
        self._rules_revision = cluster.rules_revision
        self._keep(np.zeros(0, _COLUMNS))
        self.requests: Scores = np.zeros((0, len(cluster.nodes.resources)))
        self.members: list[tuple[Gang, Pod] | None] = []
        self.queues: dict[Queue, int] = {}
        self._entries: dict[Gang, list[int]] = {}
        self._owner_pods: dict[Gang, str] = {}
        """For each gang that a pod owns, such as Spark's executors, the key of that pod."""
        self._unused: list[int] = []
        self._changed = dict.fromkeys(cluster.gangs)

    def _keep(self, table: NDArray[np.void]) -> None:
        self._table = table
        self._columns = {name: table[name] for name in _COLUMNS.names or ()}
        self._forget_answers()

    def _forget_answers(self) -> None:
        self._cheap, self._at_risk, self._judged = {}, None, None

    def _enter(self, gangs: list[Gang], now: float) -> None:
        """In one write, since numpy is slow at writing single records."""
        count = sum(gang.active for gang in gangs)
        if count > len(self._unused):
            self._grow(max(count, len(self._table), 64))
        entries = [self._unused.pop() for _ in range(count)]
        records: list[tuple[float, ...]] = []
        shapes: dict[Shape, int] = {}
        kinds, nodes = [], self._cluster.nodes.by_name
        devices = self._cluster.devices
        for gang in gangs:
            pods = gang.active_pods()
            own = self._entries[gang] = entries[len(records) : len(records) + len(pods)]
            queue = self.queues.setdefault(gang.queue, len(self.queues))
            settled = not gang.counts[State.BINDING]
            elastic = len(pods) > 1 and gang.started > gang.spec.min_member
            order = standings(pods) if elastic else [Standing()] * len(pods)
            if (member := pods[0].member) and member.controller and member.controller.kind == "Pod":
                self._owner_pods[gang] = f"{gang.namespace}/{member.controller.name}"
            shielded = progress.min_runtime_ends(gang, pods, now)
            deadlines = () if elastic else self._policy.deadlines  # Only a minimum gets a hold.
            overdue = min((each.overdue_at(gang) for each in deadlines), default=math.inf)
            for entry, pod, standing, until in zip(own, pods, order, shielded, strict=True):
                started = pod.started or now
                at_risk_since = progress.at_risk_since(gang, pod, started)
                waited = started - max(overdue, pod.created)
                drained_for = max(waited, 0) if at_risk_since == started else 0
                self.members[entry] = gang, pod
                kinds.append(shapes.setdefault(pod.shape, len(shapes)))
                records.append(
                    (
                        nodes[pod.node].row,
                        own[0],
                        len(pods),
                        queue,
                        gang.spec.priority,
                        sum(asked_parts(devices, pod)) if pod.costs else 0,  # Its shape adds more.
                        started,
                        at_risk_since,
                        min(drained_for, _LONGEST_DRAIN_SECONDS),
                        started + progress.stated_run_time(gang, pod),
                        gang.learned_run_time if progress.is_learned(gang, pod) else math.inf,
                        max(until, self._policy.protected_until(gang, pod)),
                        crc32(pod.key.encode()),
                        settled
                        and pod.uid not in self._evicted
                        and not progress.opts_out_of_eviction(gang, pod),
                        False,
                        False,
                        elastic,
                        *standing,
                        pod.grace,
                        not (pod.member and pod.member.may_preempt),
                        progress.serves_for_ever(pod),
                        gang.ours and progress.may_move(gang, pod),
                        progress.independent(gang),
                        checkpoints_on_termination(gang, pod),
                    )
                )
        self._table[entries] = np.array(records, _COLUMNS)
        self["worth"][entries] += np.array([progress.worth(s.request) for s in shapes])[kinds]
        self.requests[entries] = np.array([self.vector(s) for s in shapes], np.float64)[kinds]

    def _grow(self, count: int) -> None:
        size, more = len(self._table), np.zeros(count, _COLUMNS)
        more["row"] = -1
        self._keep(np.concatenate([self._table, more]))
        self.requests = np.concatenate([self.requests, np.zeros((count, self.requests.shape[1]))])
        self.members += [None] * count
        self._unused += reversed(range(size, size + count))
