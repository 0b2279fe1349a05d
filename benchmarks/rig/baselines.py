"""What clusters did before gang scheduling and shared queues, played by the same core."""

from collections.abc import Mapping, Sequence

from volcano_py.api.kinds import Change
from volcano_py.api.pod import POD
from volcano_py.scheduling.config import DEFAULT_CONFIG, parse_config
from volcano_py.simulation.replay import Replay, SimulatedAttempt
from volcano_py.simulation.results import Outcome
from volcano_py.simulation.simulated_cluster import SimulatedCluster, uniform_nodes
from volcano_py.simulation.trace import TraceJob

SPREADING = """
actions: allocate
tiers:
- plugins: [{name: priority}, {name: predicates}, {name: nodeorder}]
"""


def played(replay: Replay) -> Outcome:
    for _ in replay.play():
        pass
    return replay.outcome()


def partitioned(jobs: Sequence[TraceJob], nodes: int, weights: Mapping[str, int]) -> Outcome:
    """Each tenant has whole nodes to itself, in proportion to its weight."""
    exact = {tenant: nodes * weight / sum(weights.values()) for tenant, weight in weights.items()}
    counts = {tenant: int(share) for tenant, share in exact.items()}
    for tenant in sorted(exact, key=lambda t: -(exact[t] % 1))[: nodes - sum(counts.values())]:
        counts[tenant] += 1
    runs, gpus = [], {}
    for tenant, count in counts.items():
        site = SimulatedCluster(uniform_nodes(count, 8))
        gpus |= {f"{tenant}/{node.key}": 8 for node in site.state.objects}
        if own := [job for job in jobs if job.tenant == tenant]:
            for run in played(Replay(site, own, parse_config(DEFAULT_CONFIG))).runs:
                run.stays = [stay._replace(node=f"{tenant}/{stay.node}") for stay in run.stays]
                runs.append(run)
    return Outcome(runs, gpus)


class PodByPod(Replay):
    """No gangs and no tenants: each pod takes the emptiest node, and waits there for the others.

    Interleaved, every job's first pod goes before any job's second. When nothing runs any more,
    the oldest partial gang goes first and the youngest are released until it starts.
    """

    def __init__(
        self, site: SimulatedCluster, jobs: Sequence[TraceJob], *, interleaved: bool
    ) -> None:
        jobs = [job._replace(tenant="default") for job in jobs]
        super().__init__(site, jobs, parse_config(SPREADING))
        self._interleaved = interleaved

    def create(self, attempt: SimulatedAttempt) -> None:
        for index, (key, pod) in enumerate(attempt.pods.items()):
            alone = {"annotations": {}, "owner_references": ()}
            alone["creation_timestamp"] = attempt.group.metadata.creation_timestamp
            metadata = pod.metadata.model_copy(update=alone)
            attempt.pods[key] = pod.model_copy(update={"metadata": metadata})
            self._rank(attempt, key, -index if self._interleaved else 0)

    def schedule(self) -> None:
        super().schedule()
        while partial := self._deadlocked():
            oldest, youngest = partial[0], partial[-1]
            for key in [key for key in oldest.pods if key not in oldest.placed]:
                self._rank(oldest, key, 1)
            youngest.run.evictions.append("deadlock")
            self.restart(youngest)
            super().schedule()

    def _deadlocked(self) -> list[SimulatedAttempt]:
        holders = {}
        for node in self.cluster.nodes.rows:
            for key in node.pods:
                attempt = self._attempts[key]
                if len(attempt.placed) == len(attempt.pods):
                    return []
                holders[attempt.group.metadata.name] = attempt
        return [holders[name] for name in sorted(holders)] if len(holders) > 1 else []

    def _rank(self, attempt: SimulatedAttempt, key: str, priority: int) -> None:
        pod = attempt.pods[key]
        spec = pod.spec.model_copy(update={"priority": priority})
        self.cluster.apply(Change(POD, key, pod.model_copy(update={"spec": spec})))
