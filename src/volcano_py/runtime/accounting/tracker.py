"""Turns the pod watch into metered usage and attempts. It writes nothing, so standbys run it."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from datetime import datetime
from typing import TypeAlias
from weakref import WeakKeyDictionary

from volcano_py.accounting.lag import BillingLag
from volcano_py.accounting.meter import UsageMeter
from volcano_py.api.attempt import Attempt, EndReason
from volcano_py.api.keys import AGENT_SCHEDULER_NAMES
from volcano_py.api.kinds import Change
from volcano_py.api.pod import POD, PodObject
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.faults import Fault, identity_of
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pod_records import pod_record
from volcano_py.cluster.pods.pod import Pod
from volcano_py.runtime.accounting import endings
from volcano_py.runtime.accounting.charges import Charge, charges_of
from volcano_py.runtime.accounting.runs import Tenure, TrackedRun
from volcano_py.scheduling.framework import progress

_Handler: TypeAlias = Callable[[Tenure, int], None]

_MAX_UNSAVED = 50_000
# Pods that are stopped this soon after their gang was disrupted have lost their work with it.
_AFTERMATH_SECONDS = 900


class Tracker:
    """`observe` only takes notes, since a pod's queue is known once the cache has settled."""

    def __init__(self, cluster: Cluster) -> None:
        self.meter = UsageMeter()
        self.lag = BillingLag()
        self.unsaved: OrderedDict[TrackedRun, None] = OrderedDict()
        """The runs that have changed, oldest first. Whoever writes attempts empties it."""
        self._cluster = cluster
        self._tenures: dict[str, Tenure] = {}
        self._notes: list[tuple[int, _Handler, Tenure]] = []
        self._runs: dict[str, TrackedRun] = {}
        """The open run of each gang."""
        self._last_runs: WeakKeyDictionary[Gang, tuple[int, int]] = WeakKeyDictionary()
        """When each gang's last run started and ended."""
        self._claims: dict[Hashable, tuple[Charge, int]] = {}
        """What is billed for each claim, and how many pods use it."""
        self._first_list = True

    def observe(self, change: Change[PodObject], now: int) -> None:
        """Call right after the cache has taken the change."""
        seen, tenure = change.object, self._tenures.get(change.key)
        if tenure and not (seen and seen.metadata.uid == tenure.pod.uid):
            self._note_ending(tenure, endings.DELETED, now)
            self._note_release(tenure, now)
            del self._tenures[change.key]
            tenure = None
        if seen is None or not seen.spec.node_name:
            return
        pod = self._cluster.pods.get(change.key)
        if tenure is None:
            gang = self._cluster.gangs.of(pod) if pod else None
            if not gang:
                pod = self._agent_pod(seen)
            if pod is None:
                return
            tenure = self._tenures[change.key] = Tenure(pod, gang, endings.bound_at(seen, now))
            self._notes.append((tenure.since, self._arrive, tenure))
            self._note_lag(tenure.since, now)
        if tenure.until is None:
            tenure.pod = pod if pod and pod.member else tenure.pod
            self._read(tenure, seen, now)

    def settle(self) -> Iterator[None]:
        """Call after the cache has settled."""
        notes, self._notes = self._notes, []
        if self._first_list:  # It comes in the order of names, and the watch in that of time.
            notes.sort(key=self._order_of_events)
        for time, handle, tenure in notes:
            try:
                handle(tenure, time)
            except Exception as error:
                gang, pod = tenure.gang, tenure.pod
                culprit = identity_of(gang) if gang else (POD, pod.key, pod.uid)
                self._cluster.faults.unreported.append(Fault("read", culprit, error))
            yield
        if self._first_list:
            self._first_list = False
            for run in self._runs.values():
                self._adopt(run)

    def _order_of_events(self, note: tuple[int, _Handler, Tenure]) -> tuple[int, int]:
        """Times are whole seconds. Within one, a pod that was lost goes before its replacement
        comes, and a gang's pods all come before a quick one ends, or it would seem to run twice.
        """
        time, handle, tenure = note
        if handle == self._arrive:
            return time, 1
        lost_earlier_pod = tenure.since < time and tenure.ending and not tenure.ending.ordinary
        return time, 0 if lost_earlier_pod else 2

    # Taking notes

    def _agent_pod(self, seen: PodObject) -> Pod | None:
        """The agent scheduler keeps no books, so one batch scheduler bills its pods."""
        cluster = self._cluster
        if seen.spec.scheduler_name in AGENT_SCHEDULER_NAMES and cluster.ownership.speaks_for_all:
            # The cache keeps another scheduler's pod only until it ends.
            return cluster.pods.get(seen.metadata.key) or pod_record(seen, AGENT_SCHEDULER_NAMES)
        return None

    def _read(self, tenure: Tenure, seen: PodObject, now: int) -> None:
        tenure.disruption = endings.disruption_of(seen)
        if seen.metadata.deletion_timestamp:
            self._note_ending(tenure, endings.DELETED, now)
        if seen.status.phase in ("Succeeded", "Failed") or seen.status.lost:
            # A pod of the first list that does not say when it ended may have done so long ago.
            guess = tenure.since if self._first_list else now
            until = max(min(endings.finished_at(seen) or guess, now), tenure.since)
            self._note_ending(tenure, endings.outcome_of(seen), until)
            self._note_release(tenure, until)
            self._note_lag(until, now)

    def _note_lag(self, happened: int, now: int) -> None:
        if not self._first_list:
            self.lag.note(happened, now)

    def _note_ending(self, tenure: Tenure, otherwise: endings.Ending, time: int) -> None:
        if tenure.ending is None:
            tenure.ending = tenure.disruption or otherwise
            self._notes.append((time, self._end, tenure))

    def _note_release(self, tenure: Tenure, time: int) -> None:
        if tenure.until is None:
            tenure.until = time
            self._notes.append((time, self._release, tenure))

    # Acting on them

    def _arrive(self, tenure: Tenure, time: int) -> None:
        queue = tenure.gang.queue if tenure.gang else None
        tenure.charges = charges_of(self._cluster, queue, tenure.pod)
        for charge in tenure.charges:
            billed, users = self._claims.get(charge.claim, (charge, 0))
            if charge.claim:
                self._claims[charge.claim] = billed, users + 1
            if not users:
                self.meter.take(charge.account, charge.level, time)
        if tenure.gang:
            self._join_run(tenure, tenure.gang, time)

    def _join_run(self, tenure: Tenure, gang: Gang, time: int) -> None:
        run, survivors = self._runs.get(gang.key), set[Tenure]()
        if run and run.trouble:
            survivors = run.working
            self._close(run, time)
            run = None
        run = run or self._open(gang, tenure.pod, time)
        for each in (*survivors, tenure):
            run.join(each)
        self._changed(run, time)

    def _end(self, tenure: Tenure, time: int) -> None:
        if not ((run := tenure.run) and tenure.ending):
            return
        trouble = run.trouble
        run.leave(tenure, tenure.ending, time)
        if not run.working:
            self._close(run, time)
        elif run.trouble is not trouble:
            self._changed(run, time)

    def _release(self, tenure: Tenure, time: int) -> None:
        lost_seconds = _lost_seconds(tenure, time)
        for charge in tenure.charges:
            billed, users = self._claims.pop(charge.claim, (charge, 1))
            if users > 1:
                self._claims[charge.claim] = billed, users - 1
                continue
            self.meter.release(billed.account, billed.level, time)
            if lost_seconds:
                self.meter.lose(billed.account, billed.level, lost_seconds, time)
        tenure.charges, tenure.run = [], None

    def _open(self, gang: Gang, first: Pod, time: int) -> TrackedRun:
        started, ended = self._last_runs.get(gang, (0, 0))
        stored = _last_stored(gang)
        if not ended and stored and stored.ended_at:
            ended = min(_seconds(stored.ended_at), time)
        waiting_since = ended or gang.spec.created or first.created
        # Attempts are told apart by the second in which they started.
        started = max(time, ended, started + 1)
        run = self._runs[gang.key] = TrackedRun(gang, first, started, waiting_since)
        return run

    def _close(self, run: TrackedRun, time: int) -> None:
        run.ended = max(time, run.started)
        del self._runs[run.gang.key]
        self._last_runs[run.gang] = run.started, run.ended
        self._changed(run, time)

    def _adopt(self, run: TrackedRun) -> None:
        """Go on with the attempt that a predecessor began, whose first pods may be gone."""
        if (stored := _last_stored(run.gang)) and not stored.ended_at and not stored.reason:
            run.started = _seconds(stored.started_at)

    def _changed(self, run: TrackedRun, time: int) -> None:
        run.changed = time
        self.unsaved[run] = None
        if len(self.unsaved) > _MAX_UNSAVED:
            self.unsaved.popitem(last=False)


def _lost_seconds(tenure: Tenure, time: int) -> int:
    """Its work since its last checkpoint, if the cluster took it or a pod of its gang away."""
    ending, run, gang, pod = tenure.ending, tenure.run, tenure.gang, tenure.pod
    if not (ending and gang and run and run.trouble) or ending.reason is EndReason.COMPLETED:
        return 0
    dragged_down = run.trouble.loses_work and time - run.trouble_at <= _AFTERMATH_SECONDS
    if not (ending.loses_work or dragged_down) or progress.serves_for_ever(pod):
        return 0
    return int(max(time - progress.at_risk_since(gang, pod, tenure.since), 0))


def _last_stored(gang: Gang) -> Attempt | None:
    return gang.group.status.attempts[-1] if gang.group and gang.group.status.attempts else None


def _seconds(timestamp: str) -> int:
    return int(datetime.fromisoformat(timestamp).timestamp())
