"""Sharded schedulers. The `cluster` fixture fails a test that overfills a node."""

import asyncio
import itertools
import json
import threading
import time
from collections import Counter

import pytest

from tests.e2e.harness import GPU, ApiError, consistently, eventually, gang, node, pod
from tests.e2e.harness.chart import EVERY_COMPONENT, RELEASE, render
from volcano_py.api.keys import FENCE
from volcano_py.api.nodeshard import AGENT_SHARD, BATCH_SHARD, NODE_SHARD
from volcano_py.api.pod import POD
from volcano_py.controllers.sharding.settings import DEFAULT_CONFIG
from volcano_py.kube.client import MERGE_PATCH
from volcano_py.kube.watches import Watches
from volcano_py.sandbox.api import Api
from volcano_py.sandbox.devices import gpu_slice

AGENT = "volcano-py-agent"
HARD = "--scheduler-sharding-mode=hard"
# On a loaded machine, a replica with a short Lease would miss its renewals and exit.
LEASE = "--leader-elect-lease-duration=30s"


@pytest.fixture
def start(cluster, start_operator):
    def start(*roles, flags=(HARD,)):
        config_map = f"--sharding-configmap={cluster.namespace}/volcano-sharding-configmap"
        started = [
            start_operator(
                LEASE, *[config_map] if role == "sharding" else flags, roles=role, wait=False
            )
            for role in roles
        ]
        eventually(lambda: all(each.get("/readyz")[0] == 200 for each in started))
        return started

    cluster.add_queue("default")
    return start


def in_use(cluster, field="nodesInUse"):
    return {s["metadata"]["name"]: set(s["status"][field]) for s in cluster.list("nsh")}


def sizes(cluster):
    return {name: len(nodes) for name, nodes in in_use(cluster).items()}


def configure(cluster, text):
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "data": {"sharding.yaml": text}}
    manifest["metadata"] = {"name": "volcano-sharding-configmap"}
    found = cluster.find("configmap", "volcano-sharding-configmap")
    (cluster.replace if found else cluster.create)(manifest)


def test_the_node_that_is_kept_for_agents_has_no_gpus_of_either_kind(cluster, start):
    cluster.create(node("a", gpus=8), node("b"), node("c"), node("d"))
    cluster.create(gpu_slice("b", 4), gpu_slice("d", 4))
    start("agent", "sharding")
    eventually(lambda: [shard["spec"]["nodesKept"] for shard in cluster.list("nsh")], [["c"]])


def test_shards_follow_the_load_to_agents_and_back_and_do_not_flap(cluster, start, request):
    cluster.add_nodes(4, gpus=8)
    _, agent, _ = start("batch", "agent", "sharding")
    eventually(lambda: sizes(cluster), {BATCH_SHARD: 2, AGENT_SHARD: 2})

    cluster.add_gang("train", 3, gpus=8)
    eventually(lambda: len(cluster.bound("train")), 3)
    assert set(cluster.bound().values()) == in_use(cluster)[BATCH_SHARD]
    witness = Witness(cluster)
    request.addfinalizer(witness.stop)

    def swing(side, ending, wanted):
        began = time.monotonic()
        cluster.finish(*ending)
        eventually(lambda: sizes(cluster), wanted)
        print(f"the shards followed to {side} in {time.monotonic() - began:.1f} s")

    cluster.create_all(pod(f"agent-{n}", gpus=1, scheduler=AGENT) for n in range(32))
    eventually(lambda: cluster.get("nsh", AGENT_SHARD)["status"]["waiting"]["pods"], "24")
    assert "24 pods, 24 nvidia.com/gpu" in cluster.cli("shards").stdout
    swing("agents", cluster.bound("train"), {BATCH_SHARD: 0, AGENT_SHARD: 4})
    eventually(lambda: len(cluster.running()), 32)
    agents = cluster.running()

    cluster.add_gang("again", 3, gpus=8)
    swing("training", agents, {BATCH_SHARD: 3, AGENT_SHARD: 1})
    eventually(lambda: len(cluster.bound("again")), 3)
    consistently(lambda: sizes(cluster), {BATCH_SHARD: 3, AGENT_SHARD: 1})
    specs = [seen.spec for seen in witness.history() if seen.metadata.name == AGENT_SHARD]
    steps = itertools.pairwise(set(spec.nodes_desired) for spec in specs)
    moves = Counter(name for before, after in steps for name in before ^ after)
    assert list(moves.values()) == [2, 2, 2], "three nodes go to the agents once, and come back"
    assert "races" not in agent.log

    agent.stop()
    eventually(lambda: sizes(cluster), {BATCH_SHARD: 4})


@pytest.mark.long
def test_the_config_is_reloaded_and_a_wrong_one_changes_nothing(cluster, start):
    cluster.add_nodes(2)
    warm = cluster.add_nodes(1, labels={"node.volcano.sh/warmup": "true"})
    _, sharder = start("agent", "sharding")
    eventually(lambda: sizes(cluster), {AGENT_SHARD: 3})

    policies = "[{name: warmup}, {name: node-limit, arguments: {maxNodes: 1}}]"
    configure(cluster, f"schedulerConfigs: [{{name: {AGENT_SHARD}, policies: {policies}}}]")
    eventually(lambda: in_use(cluster), {AGENT_SHARD: set(warm)})
    assert "Nodes in no shard: 2" in cluster.cli("shards").stdout
    assert cluster.cli("shards", "--nodes").stdout.count(AGENT_SHARD) == 2
    assert len(json.loads(cluster.cli("shards", "-o", "json").stdout)["items"]) == 1

    configure(cluster, "schedulerConfig: []")
    eventually(lambda: "unknown key" in cluster.events(reason="InvalidConfig")[0]["message"])
    sharder.stop()
    start("sharding")
    eventually(lambda: "is mended" in cluster.events(reason="InvalidConfig")[1]["message"])
    consistently(lambda: in_use(cluster), {AGENT_SHARD: set(warm)}, seconds=2)
    configure(cluster, "schedulerConfigs: [{name: another}]")
    eventually(lambda: cluster.names("nsh"), set())


@pytest.mark.long
def test_agents_that_wait_at_max_nodes_do_not_keep_a_gang_from_its_nodes(cluster, start):
    cluster.add_nodes(3, gpus=8)
    configure(cluster, DEFAULT_CONFIG.replace("minNodes: 1", "minNodes: 1, maxNodes: 1"))
    start("batch", "batch", "agent", "sharding")
    eventually(lambda: list(sizes(cluster).values()), [1, 1, 1])
    cluster.create_all(pod(f"agent-{n}", gpus=8, scheduler=AGENT) for n in range(3))
    eventually(lambda: len(cluster.get("nsh", AGENT_SHARD)["status"]["nodesWanted"]), 2)

    cluster.add_gang("train", 2, gpus=8)
    eventually(lambda: len(cluster.bound("train")), 2)
    assert len(cluster.bound()) == 3


@pytest.mark.long
def test_a_fence_that_a_crashed_replica_left_comes_down_in_the_agents_shard_too(cluster, start):
    rights = render("--set=coexistence.fence=true")
    cluster.create(
        [rights[kind, f"{RELEASE}-fence"] for kind in ("ClusterRole", "ClusterRoleBinding")]
    )
    cluster.add_nodes(2, taints=[{"key": FENCE, "value": BATCH_SHARD, "effect": "NoSchedule"}])
    start("agent", "sharding")
    eventually(lambda: sizes(cluster), {AGENT_SHARD: 2})

    start("batch")
    eventually(lambda: sizes(cluster), {BATCH_SHARD: 1, AGENT_SHARD: 1})
    eventually(lambda: [node["spec"].get("taints") for node in cluster.list("node")], [None, None])


@pytest.mark.long
def test_the_chart_lets_each_component_write_its_own_leases_and_no_others(cluster, start, accounts):
    chart = render(*EVERY_COMPONENT)
    cluster.create([item for (_, name), item in chart.items() if name.endswith("-leases")])
    cluster.add_nodes(3)
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
    cluster.create(lease | {"metadata": {"name": "theirs"}})
    _, _, agent, _ = start("batch", "batch", "agent", "sharding")
    eventually(lambda: len(in_use(cluster)), 3)

    for role, method, name in (
        ("batch", "PATCH", "theirs"),
        ("agent", "PATCH", f"volcano-py-shard-{BATCH_SHARD}"),
        ("sharding", "DELETE", "theirs"),
    ):
        api = Api(cluster.sandbox.write_kubeconfig(f"{role}.kubeconfig", accounts.token(role)))
        body = {"spec": {"holderIdentity": ""}} if method == "PATCH" else None
        with pytest.raises(ApiError, match="may change no Lease but its own"):
            api.request(method, cluster.path("lease", name), body, content_type=MERGE_PATCH)
        api.close()

    agent.stop()
    ours = {f"volcano-py-shard-{BATCH_SHARD}{suffix}" for suffix in ("", ".1")}
    eventually(lambda: cluster.names("lease"), {"theirs", *ours})


@pytest.mark.long
def test_soft_mode_overflows_at_once_and_the_shard_follows(cluster, start):
    cluster.add_nodes(4, gpus=8)
    start("batch", "agent", "sharding", flags=["--scheduler-sharding-mode=soft"])
    eventually(lambda: sizes(cluster), {BATCH_SHARD: 2, AGENT_SHARD: 2})
    own = in_use(cluster)[AGENT_SHARD]

    cluster.create_all(pod(f"agent-{n}", gpus=8, scheduler=AGENT) for n in range(3))
    eventually(lambda: len(cluster.bound()), 3)
    assert own < set(cluster.bound().values())
    eventually(lambda: sizes(cluster), {BATCH_SHARD: 1, AGENT_SHARD: 3})


@pytest.mark.long
def test_instances_with_node_selectors_each_lead_and_keep_to_their_own(cluster, start):
    instances = []
    for name in BATCH_SHARD, "second":
        cluster.add_nodes(1, gpus=8, labels={"pool": name})
        flags = f"--scheduler-name={name}", f"--node-selector=pool:{name}", "--leader-elect"
        instances += start("batch", flags=flags)
        cluster.add_gang(name, 2, gpus=1, scheduler=name)

    eventually(lambda: Counter(cluster.bound("second").values()), {"node-1": 2})
    eventually(lambda: Counter(cluster.bound(BATCH_SHARD).values()), {"node-0": 2})
    eventually(lambda: [group["status"]["running"] for group in cluster.list("pg")], [2, 2])
    eventually(lambda: cluster.get("queue", "default")["status"]["allocated"][GPU], "2")

    def writes():
        return [each.metric("volcano_writes_total", lane="status") for each in instances]

    time.sleep(1)
    consistently(writes, writes(), seconds=3)


@pytest.mark.long
def test_a_capability_on_root_and_a_second_replica_refuse_each_other(
    cluster, start, start_operator
):
    def limit_root(gpus):
        cluster.patch("queue", "root", {"spec": {"capability": {GPU: gpus}}})

    nodes, second = set(cluster.add_nodes(2, gpus=8)), f"{BATCH_SHARD}.1"
    for name in ("root", *(f"q{number}" for number in range(8))):
        cluster.add_queue(name)
    webhook = start_operator(roles="webhook", webhook=["queue"])
    start("batch", "sharding")
    eventually(lambda: in_use(cluster), {BATCH_SHARD: nodes})
    limit_root("12")

    start("batch")
    (event,) = eventually(lambda: cluster.events("root", "ReplicaRefused", "default"))
    assert f"{second} is refused and only {BATCH_SHARD} schedules" in event["message"]
    cluster.create_all(gang(f"g{n}", 2, gpus=1, queue=f"q{n}") for n in range(8))
    eventually(lambda: len(cluster.bound()), 12)
    alone = 12, {BATCH_SHARD: nodes}
    consistently(lambda: (len(cluster.bound()), in_use(cluster)), alone, seconds=2)

    limit_root(None)
    eventually(lambda: in_use(cluster, "queuesInUse")[second])
    eventually(lambda: len(cluster.bound()), 16)
    with pytest.raises(ApiError, match=r"several active batch replicas .* --leader-elect"):
        limit_root("12")

    webhook.unregister_webhook()
    limit_root("12")
    eventually(lambda: in_use(cluster), {BATCH_SHARD: nodes})


class Witness:
    """Replays the cluster's history in the order of its resource versions."""

    def __init__(self, cluster):
        self._cluster, self._changes = cluster, []
        watches = Watches(cluster.api.client)
        for kind in POD, NODE_SHARD:
            watches.subscribe(kind, self._changes.append)
        self._task = cluster.api.run(self._begin(watches))

    async def _begin(self, watches):
        task = asyncio.create_task(watches.run())
        await watches.synced()
        return task

    def stop(self):
        async def cancel():
            self._task.cancel()

        self._cluster.api.run(cancel())

    def history(self):
        objects = [change.object for change in self._changes if change.object]
        return sorted(objects, key=lambda seen: int(seen.metadata.resource_version))


@pytest.mark.long
def test_replicas_are_killed_and_added_under_load_while_shards_move(cluster, start, request):
    cluster.add_nodes(12, gpus=8)
    queues = [f"q{number}" for number in range(6)]
    for name in queues:
        cluster.add_queue(name, capability={GPU: "24"})
    sharder, *replicas = start("sharding", "batch", "agent", "batch", "agent")
    eventually(lambda: len(in_use(cluster)), 4)
    witness, done = Witness(cluster), threading.Event()
    request.addfinalizer(witness.stop)

    def feed():
        for n in itertools.takewhile(lambda _: not done.wait(0.5), range(240)):
            queue, training = queues[n % 6], n // 12 % 2
            agents = [
                pod(f"a{n}-{i}", gpus=2, scheduler=AGENT, command="sleep 2")
                for i in range(1 if training else 8)
            ]
            members = gang(f"g{n}", 3, gpus=4, queue=queue, labels={"q": queue}, command="sleep 2")
            cluster.create_all(agents, members if training or n % 4 == 0 else [])

    feeder = threading.Thread(target=feed)
    feeder.start()
    try:
        for victim, role in (replicas[0], "batch"), (replicas[1], "agent"), (sharder, "sharding"):
            before = len(cluster.bound())
            eventually(lambda before=before: len(cluster.bound()) > before + 40, seconds=180)
            victim.kill()
            start(role)
    finally:
        done.set()
        feeder.join()
    # Larger than any shard, and than the capability of the other queues.
    cluster.add_gang("large", 11, gpus=8, command="sleep 1")
    eventually(lambda: set(cluster.phases().values()), {"Succeeded"}, seconds=180)
    eventually(lambda: len(in_use(cluster)), 4)

    claims, placed, owners = {}, {}, set()
    for seen in witness.history():
        name = seen.metadata.name
        if isinstance(seen, NODE_SHARD.model):
            claims[name] = seen.status.nodes_in_use
        elif seen.status.phase == "Succeeded":
            placed.pop(name, None)
        elif (node := seen.spec.node_name) and name not in placed:
            placed[name] = seen.metadata.labels.get("q")
            side = AGENT_SHARD if seen.spec.scheduler_name == AGENT else BATCH_SHARD
            owners.add((node, side))
            assert any(s.startswith(side) and node in claims[s] for s in claims), name
            assert max(Counter(filter(None, placed.values())).values(), default=0) * 4 <= 24
    assert len(owners) > 12, "no node changed sides"


def test_the_command_counts_gpus_that_are_offered_through_dra(cluster, start):
    cluster.create(node("plugin", gpus=8), node("dra", gpus=0), gpu_slice("dra", 4))
    start("batch", "sharding")
    eventually(lambda: sizes(cluster), {BATCH_SHARD: 2})
    assert cluster.cli("shards").stdout.splitlines()[1].split()[:3] == [BATCH_SHARD, "2", "12"]
