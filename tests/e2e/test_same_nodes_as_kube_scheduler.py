"""On generated clusters, the real kube-scheduler and our core judge every pod on every node.

Each question is a copy of the pod that is pinned to one node. kube-scheduler answers by binding
it or refusing it. Our answer comes from a cache that was fed the API server's own objects.
"""

import copy
from random import Random

import pytest

from tests.e2e.harness import KUBE_SCHEDULER, eventually, node, pod
from volcano_py.api.builtin import NAMESPACE
from volcano_py.api.kinds import Change
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.pod_records import pod_record
from volcano_py.scheduling.config import DEFAULT_CONFIG, parse_config
from volcano_py.scheduling.scheduler import Scheduler

HOST = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
NODES = 6


def sometimes(random, chance, make):
    return make() if random.random() < chance else {}


def random_node(random, name):
    labels = sometimes(random, 0.85, lambda: {"zone": random.choice("abc")})
    labels |= sometimes(random, 0.7, lambda: {"size": random.choice(["1", "5", "big"])})
    effect = random.choice(["NoSchedule", "NoExecute", "PreferNoSchedule"])
    taints = [{"key": "pool", "value": random.choice("xy"), "effect": effect}]
    return node(
        name,
        cpu=random.choice([4, 8, 8]),
        gpus=random.choice([0, 2]),
        pods=random.choice([2, 110, 110, 110]),
        labels=labels,
        taints=taints if random.random() < 0.3 else [],
        unschedulable=random.random() < 0.1,
    )


def pod_term(random):
    values = random.sample("pqr", random.randint(1, 2))
    expression = {"key": "app", "operator": random.choice(["In", "In", "NotIn"]), "values": values}
    term = {"topologyKey": random.choice([HOST, "zone"])}
    term["labelSelector"] = {"matchExpressions": [expression]}
    selector = random.choice([{}, {"matchLabels": {"side": "other"}}])
    return term | sometimes(random, 0.4, lambda: {"namespaceSelector": selector})


def node_term(random):
    key, operator, values = random.choice(
        [
            ("zone", "In", ["a", "b"]),
            ("zone", "NotIn", ["a"]),
            ("size", "Exists", []),
            ("size", "DoesNotExist", []),
            ("size", "Gt", ["1"]),
            ("size", "Lt", ["5"]),
        ]
    )
    return {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}


def spread(random):
    return {
        "maxSkew": 1,
        "topologyKey": random.choice([HOST, "zone"]),
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": random.choice([{"matchLabels": {"app": random.choice("pq")}}, {}]),
        "minDomains": random.choice([1, 1, 4]),
        "nodeAffinityPolicy": random.choice(["Ignore", "Ignore", "Honor"]),
        "nodeTaintsPolicy": random.choice(["Honor", "Ignore"]),
    }


def with_port(random, made):
    port = {"containerPort": 80, "hostPort": 80, "protocol": random.choice(["TCP", "TCP", "UDP"])}
    port["hostIP"] = random.choice(["", "127.0.0.1", "127.0.0.2"])
    made["spec"]["containers"][0]["ports"] = [port] if random.random() < 0.3 else []
    return made


def resident(random, name, namespace, host):
    repels = {"affinity": {"podAntiAffinity": {REQUIRED: [pod_term(random)]}}}
    made = pod(
        name,
        namespace=namespace,
        cpu=random.randint(0, 2),
        labels={"app": random.choice("pqr")},
        scheduler="nobody",
        nodeName=host,
        tolerations=[{"operator": "Exists"}],
        **sometimes(random, 0.15, lambda: repels),
    )
    return with_port(random, made)


def candidate(random):
    def terms(make):
        return [make(random) for _ in range(random.randint(1, 2))]

    def helper(**fields):
        requests = {"cpu": str(random.randint(1, 5))}
        return {"name": "init", "image": "i", "resources": {"requests": requests}, **fields}

    affinity = sometimes(random, 0.25, lambda: {"podAffinity": {REQUIRED: terms(pod_term)}})
    affinity |= sometimes(random, 0.2, lambda: {"podAntiAffinity": {REQUIRED: terms(pod_term)}})
    alternatives = terms(node_term) if random.random() < 0.25 else [{"matchExpressions": []}]
    affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": alternatives}}
    toleration = random.choice([{"operator": "Exists"}, {"key": "pool", "value": "x"}])
    spec = sometimes(random, 0.5, lambda: {"tolerations": [toleration]})
    spec |= sometimes(random, 0.1, lambda: {"nodeSelector": {"zone": random.choice("ab")}})
    spec |= sometimes(random, 0.35, lambda: {"topologySpreadConstraints": [spread(random)]})
    policy = random.choice([{}, {"restartPolicy": "Always"}])
    spec |= sometimes(random, 0.25, lambda: {"initContainers": [helper(**policy)]})
    amounts = {"cpu": random.randint(0, 3), "gpus": int(random.random() < 0.15)}
    made = pod("", labels={"app": random.choice("pqr")}, affinity=affinity, **amounts, **spec)
    if random.random() < 0.1:
        made["spec"]["resources"] = {"requests": {"cpu": "8"}}
    return with_port(random, made)


def pinned(template, name, host):
    made = copy.deepcopy(template)
    made["metadata"]["name"], made["spec"]["schedulerName"] = name, KUBE_SCHEDULER
    for term in made["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]:
        term["matchExpressions"].append({"key": HOST, "operator": "In", "values": [host]})
    return made


def our_core(cluster):
    cache = Cluster()
    for kind in (NAMESPACE, NODE, POD):
        for seen in map(kind.model.model_validate, cluster.list(kind, namespace="")):
            cache.apply(Change(kind, seen.metadata.key, seen))
    cache.settle(0)
    return Scheduler(cache, parse_config(DEFAULT_CONFIG))


def kube_scheduler_binds(cluster, name):
    """Wait for its verdict, then take the pod away so that the next meets the same cluster."""

    def verdict():
        return [cluster.condition("pod", name, "PodScheduled")["status"] == "True"]

    (bound,) = eventually(verdict)
    cluster.delete("pod", name, gracePeriodSeconds=0)
    return bound


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 16))]
)
def test_both_find_the_same_nodes_feasible(cluster, request, seed):
    random = Random(seed)
    cluster.allow_rejections = True  # Residents are put on their nodes without a scheduler.
    hosts = [f"node-{index}" for index in range(NODES)]
    namespaces = [cluster.namespace, cluster.namespace, cluster.add_namespace({"side": "other"})]
    cluster.create(random_node(random, host) for host in hosts)
    cluster.create(
        resident(random, f"resident-{index}", random.choice(namespaces), random.choice(hosts))
        for index in range(9)
    )
    for namespace in namespaces:
        eventually(lambda n=namespace: "Pending" not in cluster.phases(namespace=n).values())
    request.getfixturevalue("kube_scheduler")  # Started now, so that it has seen all of that.
    finder = our_core(cluster).finder
    verdicts = []
    for number in range(25):
        template = candidate(random)
        for host in hosts:
            name = f"pod-{number}-on-{host}"
            stored = cluster.create(pinned(template, name, host))
            record = pod_record(POD.model.model_validate(stored), [KUBE_SCHEDULER])
            verdicts.append(finder.best(record) is not None)
            assert verdicts[-1] == kube_scheduler_binds(cluster, name), stored["spec"]
    assert 10 < sum(verdicts) < len(verdicts) - 10, "the cases are too one-sided to show much"
