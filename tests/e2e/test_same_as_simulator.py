"""The simulator and the live operator, given the same jobs in the same order."""

import pytest

from tests.e2e.harness import eventually, node
from volcano_py.scheduling.config import parse_config
from volcano_py.simulation.presets import presets
from volcano_py.simulation.replay import Replay
from volcano_py.simulation.simulated_cluster import SimulatedCluster, uniform_nodes
from volcano_py.simulation.trace import TraceJob

JOBS = [
    TraceJob(0, 20, 1, 6),
    TraceJob(1, 30, 1, 3),
    TraceJob(2, 40, 1, 7),
    TraceJob(3, 50, 1, 1),  # Where it goes depends on the config.
    TraceJob(4, 10, 2, 8),
    TraceJob(5, 12, 3, 2),
    TraceJob(6, 14, 2, 5),
]


@pytest.mark.parametrize("preset", ["gpu-cluster", pytest.param("default", marks=pytest.mark.long)])
def test_the_simulator_places_pods_where_the_operator_does(cluster, start_operator, preset):
    site = SimulatedCluster(uniform_nodes(3, 8))
    replay = Replay(site, JOBS, parse_config(presets()[preset]))
    list(replay.play())
    runs = {f"job{number}": run for number, run in enumerate(replay.outcome().runs)}
    assert sum(run.start > run.job.submit for run in runs.values()) >= 2

    cluster.create(node(each.key, cpu=64, memory="256Gi", gpus=8) for each in site.state.objects)
    start_operator(config=presets()[preset])

    def end(name):
        return runs[name].start + runs[name].job.duration

    def placed():
        return {n: sorted(nodes.values()) for n in present if (nodes := cluster.bound(n))}

    def judged(name):
        return cluster.bound(name) or cluster.get("pg", name).get("status", {}).get("conditions")

    events = {time: name for name, run in runs.items() for time in (run.job.submit, end(name))}
    assert len(events) == 2 * len(JOBS), "a live cluster cannot take two events in one instant"
    present = []
    for time, name in sorted(events.items()):
        job = runs[name].job
        if time == job.submit:
            asked = {"cpu": job.gpus, "memory": f"{4 * job.gpus}Gi", "gpus": job.gpus}
            minimum = {"minResources": {"nvidia.com/gpu": job.size}}
            cluster.add_gang(name, job.pods, group_spec=minimum, **asked)
            present.append(name)
            eventually(lambda name=name: bool(judged(name)))
        else:
            for pod in cluster.bound(name):
                cluster.delete("pod", pod, gracePeriodSeconds=0)
            cluster.delete("pg", name)
            present.remove(name)
        started = [name for name in present if runs[name].start <= time]
        eventually(placed, {n: sorted(stay.node for stay in runs[n].stays) for n in started})
