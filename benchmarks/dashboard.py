"""What the dashboard costs on a large cluster, once it has read it. It needs no API server.

python -m benchmarks.dashboard [--nodes 5000] [--pods 50000]
"""

import argparse
import asyncio
import gc
import json
import resource
import time

from volcano_py.api.base import rfc3339
from volcano_py.api.hypernode import HYPER_NODE
from volcano_py.api.keys import RUNNING_ESTIMATE
from volcano_py.api.kinds import Change
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.queue import QUEUE
from volcano_py.dashboard import questions
from volcano_py.dashboard.access.sight import Sight
from volcano_py.dashboard.child import in_child
from volcano_py.dashboard.picture import Picture
from volcano_py.dashboard.source import Source
from volcano_py.dashboard.views import cluster, jobs, overview, queues, timeline
from volcano_py.dashboard.views.context import Context
from volcano_py.sandbox import manifests
from volcano_py.sandbox.network import racks_and_spines
from volcano_py.simulation.presets import presets
from volcano_py.simulation.snapshot import Snapshot

GANG_SIZE, TEAMS = 8, 20
VIEWS = (overview.overview, jobs.jobs, queues.queues, cluster.cluster, timeline.timeline)


def objects(nodes, pods, now):
    """Gangs of 8 one-GPU pods, which fill a node each. Those that are left over wait."""
    names = [f"node-{number}" for number in range(nodes)]
    started = rfc3339(now - 600)
    yield from ((NODE, manifests.node(name, gpus=GANG_SIZE)) for name in names)
    network = racks_and_spines(names, max(1, nodes // 32), max(1, nodes // 512))
    yield from ((HYPER_NODE, each) for each in network)
    for team in range(TEAMS):
        yield QUEUE, {"metadata": {"name": f"team-{team}"}, "status": {"state": "Open"}}
    for number in range(pods // GANG_SIZE):
        team, estimate = f"team-{number % TEAMS}", {RUNNING_ESTIMATE: f"{1 + number % 24}h"}
        group, *members = manifests.gang(
            f"job-{number}", GANG_SIZE, namespace=team, queue=team, gpus=1, annotations=estimate
        )
        for each in (group, *members):
            each["metadata"] |= {"uid": each["metadata"]["name"], "creationTimestamp": started}
        yield POD_GROUP, group | {"status": {"phase": "Running" if number < nodes else "Inqueue"}}
        for pod in members:
            if number < nodes:
                pod["spec"]["nodeName"] = names[number]
                pod["status"] = {"phase": "Running", "startTime": started}
            yield POD, pod


def source_of(nodes, pods):
    """Each object is read from JSON and then let go, as from a watch."""
    now = time.time()
    read = ((k, k.model.model_validate_json(json.dumps(b))) for k, b in objects(nodes, pods, now))
    changes = (Change(kind, seen.metadata.key, seen) for kind, seen in read)
    return Source(Snapshot(now, changes, presets()["gpu-cluster"]), "benchmark")


def timed(what, function):
    began = time.process_time()
    result = function()
    print(f"{what}: {time.process_time() - began:.2f} CPU-s", flush=True)
    return result


def timed_in_child(what, function):
    def measured():
        result = timed(what, function)
        with open("/proc/self/smaps_rollup") as memory:  # noqa: PTH123
            private = next(line for line in memory if line.startswith("Private_Dirty"))
        print(f"  its own memory: {int(private.split()[1]) >> 10} MiB", flush=True)
        return result

    return asyncio.run(in_child(measured, 300))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=50_000)
    options = parser.parse_args()
    gc.set_threshold(50_000, 20, 100)  # As the command does.
    source = source_of(options.nodes, options.pods)
    timed("the first picture", lambda: Picture(source))
    picture = timed("each later picture", lambda: Picture(source))
    forecast = timed_in_child("a forecast", lambda: questions.forecast(source, picture))
    timed_in_child("an explanation", lambda: questions.explain(source, picture.waiting[-1]))
    context = Context(picture, forecast, Sight(), {})
    for view in VIEWS:
        timed(f"the screen {view.__name__}", lambda view=view: json.dumps(view(context)))
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")


if __name__ == "__main__":
    main()
