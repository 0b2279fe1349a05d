"""Any run of events keeps the invariants, and leaves the cache as a fresh one would be."""

from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.support.sim import GPU, WITHOUT_ENQUEUE, Sim, resources
from volcano_py.api import keys
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.queue import QUEUE
from volcano_py.cluster.pods.pod import State
from volcano_py.scheduling.config import DEFAULT_CONFIG


def near(kind, key):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": "x"}}}
    return {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


SPREAD = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
RULES = [
    {},
    {},
    {"nodeSelector": {"zone": "a"}},
    near("podAffinity", "zone"),
    near("podAntiAffinity", "kubernetes.io/hostname"),
    {"topologySpreadConstraints": [SPREAD | {"labelSelector": {"matchLabels": {"app": "x"}}}]},
    {"containers": [{"ports": [{"hostPort": 80}]}]},
]


def random_event(sim, random):
    node, pod = f"n{random.randrange(4)}", f"p{random.randrange(14)}"
    group, queue = f"g{random.randrange(3)}", random.choice(["default", "q0", "q1"])
    exists = (POD, f"team/{pod}") in sim.objects
    match random.choice("nnpppppggqftdddlaxrr"):
        case "n":
            sim.add_node(node, {"zone": random.choice("ab")}, cpu=8, gpus=random.randrange(9))
        case "p":
            foreign = random.random() < 0.15
            sim.add_pod(
                pod,
                group=random.choice([None, group]),
                queue=queue,
                role=random.choice("ab"),
                node=node if foreign else None,
                foreign=foreign,
                owner=True,
                labels={"app": random.choice("xy")},
                spec=random.choice(RULES),
                cpu=random.randrange(4),
                gpus=random.randrange(4),
            )
        case "g":
            minimums = {"minResources": {GPU: random.randrange(5)}, "queue": queue}
            by_role = {"a": random.randrange(2)}
            sim.add_group(group, random.randrange(4), minTaskMember=by_role, **minimums)
        case "q" if queue != "default":
            parent = random.choice(["root", "root", "q0", "q1"])
            sim.add_queue(queue, parent=parent, capability=resources(gpus=random.randrange(8)))
        case "f" if pod in sim.bound():
            sim.finish(pod, phase=random.choice(["Succeeded", "Failed"]))
        case "t" if exists:
            sim.terminate(pod)
        case "l" if exists:
            sim.patch(POD, pod, metadata={"labels": {"app": random.choice("xy")}})
        case "a" if exists:
            sim.patch(POD, pod, metadata={"annotations": {keys.QUEUE_NAME: queue}})
        case "d" if exists:
            sim.delete(POD, pod)
        case "x":
            kind, key = random.choice([(NODE, node), (POD_GROUP, f"team/{group}"), (QUEUE, queue)])
            if (kind, key) in sim.objects and key != "default":
                sim.delete(kind, key)
        case "r":
            sim.run(random.choice([0, 1, 100]))


def picture(scheduler, now):
    cluster = scheduler.cluster
    cluster.settle(now)
    for gang in list(cluster.holds.by_gang):
        cluster.holds.drop(gang)
    pending = [pod for pod in cluster.pods.values() if pod.state is State.PENDING]
    return {
        "nodes": {
            name: (n.used, n.foreign, set(n.pods)) for name, n in cluster.nodes.by_name.items()
        },
        "free": cluster.nodes.free.tolist(),
        "totals": (cluster.nodes.total, cluster.nodes.used, cluster.nodes.foreign),
        "queues": {q.name: (q.allocated, q.demand, q.problem) for q in cluster.queues},
        "gangs": {g.key: (g.spec, g.counts, g.allocated, g.queue.name) for g in cluster.gangs},
        "scores": {pod.key: scheduler.finder.scores(pod).tolist() for pod in pending},
    }


def eventful(config, random):
    sim = Sim(config)
    for _ in range(120):
        random_event(sim, random)
    sim.run()
    return sim


@settings(max_examples=60)
@given(st.randoms(use_true_random=True))
def test_the_incremental_cache_equals_one_built_from_nothing(random):
    sim = eventful(DEFAULT_CONFIG, random)
    rebuilt = sim.rebuilt()
    # Pods that were created on a node do not say which queue took them, so the Sim keeps a record.
    for key, queue in sim.placed_in.items():
        rebuilt.cluster.gangs.by_key[key].placed_in = queue
    assert picture(sim.scheduler, sim.now) == picture(rebuilt, sim.now)


@settings(max_examples=40)
@given(st.randoms(use_true_random=True))
def test_no_gang_sleeps_through_a_change_that_would_let_it_start(random):
    sim = Sim(random.choice([DEFAULT_CONFIG, WITHOUT_ENQUEUE]))
    for _ in range(120):
        random_event(sim, random)
        bound = sim.run()
        sim.cluster.scheduling_queue.wake_all()
        assert sim.run() == bound


@settings(max_examples=10)
@given(st.integers())
def test_equal_inputs_give_equal_decisions(seed):
    first, second = (eventful(DEFAULT_CONFIG, Random(seed)) for _ in range(2))
    assert first.bound() == second.bound()
