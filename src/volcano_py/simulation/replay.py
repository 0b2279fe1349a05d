"""Plays the API server, the kubelets and the jobs' owners to the real core, on a virtual clock.

The clock jumps from one event to the next, so idle time costs nothing.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from volcano_py.api.kinds import Change
from volcano_py.api.pod import POD, PodObject
from volcano_py.api.podgroup import POD_GROUP, PodGroup
from volcano_py.api.quantity import is_accelerator
from volcano_py.errors import UserError
from volcano_py.scheduling.config import Config
from volcano_py.scheduling.plan import Plan
from volcano_py.scheduling.scheduler import Scheduler
from volcano_py.simulation.clock import GRACE_SECONDS, Clock, Stay, terminating
from volcano_py.simulation.node_events import FAULT, NodeEvents
from volcano_py.simulation.residents import Residents
from volcano_py.simulation.results import Outcome, Run
from volcano_py.simulation.simulated_cluster import GPU, SimulatedCluster
from volcano_py.simulation.submissions import Submissions
from volcano_py.simulation.trace import TraceJob

# Alarms alone may go on for ever, for gangs that can never start.
_GIVE_UP_SECONDS = 7 * 86400
_MAX_EVICTIONS_OF_A_JOB = 1000
MAX_PODS_AT_ONCE = 200_000  # A pod takes far more memory until it ends than afterwards.


@dataclass(eq=False, slots=True)
class SimulatedAttempt:
    run: Run
    group: PodGroup
    pods: dict[str, PodObject] = field(default_factory=dict)
    placed: dict[str, tuple[str, float]] = field(default_factory=dict)
    """By pod, its node and since when."""
    began: float | None = None
    """When its last pod was placed."""
    evicted: bool = False


class Replay:
    """A job runs for its duration once all its pods are placed. Stopped, it keeps what it saved."""

    def __init__(self, site: SimulatedCluster, jobs: Sequence[TraceJob], config: Config) -> None:
        self.cluster = cluster = site.state.cluster()
        self.clock = Clock(site.state.taken)
        self._runs = [Run(job) for job in jobs]
        total = cluster.nodes.total
        self._accelerator = max(filter(is_accelerator, total), key=total.__getitem__, default=GPU)
        self._residents = Residents(site.state.objects, cluster, self.clock, self._accelerator)
        self._submissions = Submissions(site, jobs, self._accelerator)
        self._attempts: dict[str, SimulatedAttempt] = {}
        """By pod."""
        self._finished = 0
        self._checkpoints = site.checkpoints
        NodeEvents(site, cluster, self.clock, self._stop)
        for change in self._submissions.prerequisites():
            cluster.apply(change)
        self._scheduler = Scheduler(cluster, config)

    def play(self) -> Iterator[int]:
        """Run until no job can finish any more. Yields how many have, after each instant."""
        clock = self.clock
        self._expect(0)
        last_event = clock.now
        while self._finished < len(self._runs):
            alarm = max(self._scheduler.next_wakeup, clock.now + 1)
            time = min(clock.next_event, alarm if alarm == math.inf else math.ceil(alarm))
            if time == clock.next_event < math.inf:
                last_event = time
            elif clock.next_event == math.inf and time > last_event + _GIVE_UP_SECONDS:
                return
            clock.advance(time)
            self.schedule()
            yield self._finished

    def outcome(self) -> Outcome:
        for key, attempt in self._attempts.items():
            attempt.run.refusal = str(self.cluster.pods[key].refusal or "")
        nodes = self.cluster.nodes
        sizes = [each.allocatable.get(self._accelerator, 0) for each in nodes.described]
        gpus = {node.name: size for node, size in zip(nodes.rows, sizes, strict=True)}
        return Outcome(self._runs, gpus, self._residents.stays)

    def schedule(self) -> None:
        self._scheduler.run_until_idle(self.clock.now, self._carry_out_all)

    def _carry_out_all(self, plans: list[Plan]) -> None:
        for plan in plans:
            self._carry_out(plan)
        if faults := self.cluster.faults.unreported:
            raise faults[0].error  # Figures that leave out a gang would mislead.
        self.cluster.gangs.unreported.clear()

    def create(self, attempt: SimulatedAttempt) -> None:
        self.cluster.apply(Change(POD_GROUP, attempt.group.metadata.key, attempt.group))
        for key, pod in attempt.pods.items():
            self.cluster.apply(Change(POD, key, pod))

    def restart(self, attempt: SimulatedAttempt) -> None:
        self._delete_pods(attempt)
        self._begin(attempt.run, attempt.group)

    def _carry_out(self, plan: Plan) -> None:
        for bind in plan.binds:
            if attempt := self._attempts.get(bind.pod):
                self._bind(attempt, bind.pod, bind.node)
            else:
                self._residents.bind(bind.pod, bind.node)
        for eviction in plan.evictions:
            self._stop(eviction.pod, eviction.action)

    def _stop(self, key: str, action: str) -> None:
        if attempt := self._attempts.get(key):
            self._evict(attempt, action)
        else:
            self._residents.evict(key)

    def _expect(self, number: int) -> None:
        if number < len(self._runs):
            time = self.clock.start + self._runs[number].job.submit
            self.clock.at(time, partial(self._submit, number))

    def _submit(self, number: int) -> None:
        run = self._runs[number]
        if len(self._attempts) + run.job.pods > MAX_PODS_AT_ONCE:
            raise UserError(
                f"at second {run.job.submit:,} of the trace, more than {MAX_PODS_AT_ONCE:,} pods "
                "would wait or run at once; replay fewer jobs, or on more nodes"
            )
        self._begin(run, self._submissions.group(number, run.job))
        self._expect(number + 1)

    def _begin(self, run: Run, group: PodGroup) -> None:
        attempt = SimulatedAttempt(run, group)
        for pod in self._submissions.pods(group, run.job, self.clock.now):
            key = pod.metadata.key
            attempt.pods[key], self._attempts[key] = pod, attempt
        self.create(attempt)

    def _bind(self, attempt: SimulatedAttempt, key: str, node: str) -> None:
        job, now = attempt.run.job, self.clock.now
        pod = attempt.pods[key] = self._submissions.started(attempt.pods[key], job, node, now)
        self.cluster.apply(Change(POD, key, pod))
        attempt.placed[key] = node, self.clock.elapsed
        if len(attempt.placed) == job.pods:
            attempt.began = self.clock.elapsed
            self.clock.at(now + attempt.run.remaining, partial(self._finish, attempt))

    def _finish(self, attempt: SimulatedAttempt) -> None:
        if not attempt.evicted:
            attempt.run.start = self.clock.elapsed - attempt.run.job.duration
            self._finished += 1
            self._delete_pods(attempt)
            self.cluster.apply(Change(POD_GROUP, attempt.group.metadata.key, None))

    def _evict(self, attempt: SimulatedAttempt, action: str) -> None:
        if attempt.evicted:
            return
        attempt.evicted = True
        attempt.run.evictions.append(action)
        if (began := attempt.began) is not None:
            kept = self._checkpoints.kept(self.clock.elapsed - began, warned=action != FAULT)
            attempt.run.saved += [(began, began + kept)] if kept else []
        if len(attempt.run.evictions) == _MAX_EVICTIONS_OF_A_JOB:
            job = f"the job submitted at second {attempt.run.job.submit}"
            raise UserError(f"{job} was evicted {_MAX_EVICTIONS_OF_A_JOB} times and may never end")
        for key, pod in attempt.pods.items():
            self.cluster.apply(Change(POD, key, terminating(pod, self.clock.now)))
        self.clock.at(self.clock.now + GRACE_SECONDS, partial(self.restart, attempt))

    def _delete_pods(self, attempt: SimulatedAttempt) -> None:
        for key in attempt.pods:
            del self._attempts[key]
            self.cluster.apply(Change(POD, key, None))
        run, now = attempt.run, self.clock.elapsed
        run.stays += [
            Stay(node, since, now, run.job.gpus) for node, since in attempt.placed.values()
        ]
