"""Two replicas under load. The `cluster` fixture fails a test that overfills a node."""

import asyncio
import itertools
import json
import signal
import threading
import time
from collections import Counter

import pytest

from tests.e2e.harness import GPU, ApiError, consistently, eventually, gang, pod_group
from tests.job_manifests import job, task
from volcano_py.api.unwatched import CONFIG_MAP
from volcano_py.kube.client import Client
from volcano_py.kube.informer import Informer

GANG_SIZE = 4
SHORT_LEASE = "--leader-elect-lease-duration=12s"


def leads(operator, role="batch"):
    return operator.metric("volcano_leader", role=role) == 1


def binds(operator):
    return operator.metric("volcano_schedule_attempts_total", result="scheduled")


def members_bound(cluster):
    return Counter(name.rpartition("-")[0] for name in cluster.bound())


@pytest.fixture
def start_pair(start_operator):
    def start(*flags, **leader_options):
        leader = start_operator("--leader-elect", *flags, **leader_options)
        eventually(lambda: leads(leader) and leads(leader, "controllers"))
        return leader, start_operator("--leader-elect", *flags)

    return start


class Load:
    """Gangs keep coming, half as many again as the nodes can hold."""

    def __init__(self, cluster, nodes):
        self._cluster = cluster
        self._room = nodes * 8 // GANG_SIZE
        cluster.add_nodes(nodes, gpus=8)
        self._feeder = threading.Thread(target=self._feed)
        self._feeder.start()

    def _feed(self):
        numbers = iter(range(self._room * 3 // 2))
        while batch := list(itertools.islice(numbers, 8)):
            self._cluster.create_all(gang(f"g{n}", GANG_SIZE, gpus=1) for n in batch)

    def ends_in_whole_gangs(self):
        self._feeder.join()
        whole = {GANG_SIZE: self._room}
        eventually(lambda: Counter(members_bound(self._cluster).values()), whole)
        eventually(lambda: len(self._cluster.running()), self._room * GANG_SIZE)


def test_a_standby_writes_nothing_and_takes_over_on_sigterm(cluster, start_pair):
    leader, standby = start_pair()
    load = Load(cluster, nodes=20)
    eventually(lambda: binds(leader))
    assert not standby.metric("volcano_writes_total")
    assert not leads(standby)

    assert leader.stop() == 0
    assert leader.log.count("released the Lease") == 2
    load.ends_in_whole_gangs()
    cluster.create(job(task(container={"command": ["true"]})))
    eventually(lambda: cluster.get("vcjob", "train")["status"]["state"]["phase"], "Completed")


def test_a_stopping_leader_leaves_whole_gangs_only(cluster, start_operator):
    cluster.add_nodes(6)
    cluster.create_all(gang(f"g{n}", 30, cpu="100m") for n in range(20))
    leader = start_operator("--leader-elect")
    eventually(lambda: binds(leader))
    assert leader.stop() == 0
    assert set(members_bound(cluster).values()) == {30}


def test_a_leader_frozen_past_its_lease_writes_no_more(cluster, start_pair):
    leader, standby = start_pair(SHORT_LEASE)
    load = Load(cluster, nodes=20)
    eventually(lambda: binds(leader))
    leader.freeze()
    eventually(lambda: leads(standby))
    load.ends_in_whole_gangs()

    leader.thaw()
    assert leader.wait() == 1
    assert "lost the Lease" in leader.log
    load.ends_in_whole_gangs()


def test_a_leader_that_is_cut_off_ends_before_its_successor_begins(start_pair, proxy):
    leader, standby = start_pair(SHORT_LEASE, proxy=proxy)
    proxy.go_silent(new_connections=True)
    eventually(lambda: leads(standby))
    assert 'volcano_leader{role="batch"} 1' not in leader.get("/metrics")[1]
    assert leader.wait() == 1
    assert "the API server did not answer in time" in leader.log


def hold_lease(cluster, holder):
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 3600}
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "spec": spec}
    cluster.kubectl(
        "apply", "-f-", input=json.dumps(lease | {"metadata": {"name": "volcano-py-batch"}})
    )


@pytest.mark.long
def test_a_successor_catches_up_before_it_decides(cluster, start_operator, proxy):
    hold_lease(cluster, "someone-else")
    cluster.add_nodes(1, gpus=8)
    cluster.add_pod("waiting", gpus=8)
    standby = start_operator("--leader-elect", "--watch-timeout=300", roles="batch", proxy=proxy)
    consistently(cluster.bound, {})

    proxy.go_silent()  # Its watches now miss everything, and it cannot tell.
    cluster.add_pod("unseen", gpus=8, nodeName="node-0")
    hold_lease(cluster, "")
    eventually(lambda: cluster.events("waiting", "FailedScheduling"))
    assert cluster.bound() == {"unseen": "node-0"}
    assert leads(standby)


@pytest.mark.parametrize("deaf", [False, True], ids=["lagging watch", "deaf watch"])
def test_catching_up_with_a_large_kind_needs_a_list_only_if_its_watch_is_deaf(
    cluster, monkeypatch, deaf
):
    monkeypatch.setattr("volcano_py.kube.informer.PAGE_SIZE", 0)
    if not deaf:
        monkeypatch.setattr("volcano_py.kube.informer._QUIET_SECONDS", 5)
    client, seen = cluster.api.client, set()

    async def create(name):
        metadata = {"name": name, "namespace": cluster.namespace}
        await client.create(CONFIG_MAP, {"metadata": metadata})

    async def keep_busy():
        for number in range(200):
            await create(f"busy-{number}")
            await asyncio.sleep(0.05)

    async def story():
        informer = Informer(CONFIG_MAP, client, timeout=30)
        informer.mirror.subscribers.append(lambda change: seen.add(change.key))
        await create("first")
        watching = asyncio.create_task(informer.run())
        await informer.synced.wait()
        watching.cancel()
        await create("missed")
        tasks = [asyncio.create_task(keep_busy())]
        if not deaf:
            monkeypatch.setattr(informer.mirror, "relist", None)
            tasks.append(asyncio.create_task(informer.run()))
        try:
            await informer.catch_up()
            assert f"{cluster.namespace}/missed" in seen
        finally:
            for each in tasks:
                each.cancel()

    cluster.api.run(story())


def test_a_successor_keeps_what_its_predecessor_admitted(cluster, start_operator):
    hold_lease(cluster, "someone-else")
    cluster.add_queue("small", capability={GPU: "8"})
    cluster.add_nodes(1, gpus=8)
    for name in ("earlier", "later"):
        cluster.create(pod_group(name, 1, queue="small", minResources={GPU: "8"}))
    start_operator("--leader-elect", roles="batch")

    cluster.patch("pg", "later", {"status": {"phase": "Inqueue"}})
    hold_lease(cluster, "")
    eventually(lambda: cluster.events("earlier", "Unschedulable"))
    assert cluster.get("pg", "later")["status"]["phase"] == "Inqueue"


def test_the_fence_stops_all_writes_but_dry_runs(cluster):
    body = {"metadata": {"name": "fenced", "namespace": cluster.namespace}}

    async def create(may_write, **params):
        async with Client(cluster.api.client.credentials, lambda: may_write) as client:
            await client.create(CONFIG_MAP, body, **params)

    cluster.api.run(create(False, dryRun="All"))
    with pytest.raises(ApiError, match="does not lead"):
        cluster.api.run(create(False))
    assert cluster.find("configmap", "fenced") is None
    cluster.api.run(create(True))
    assert cluster.find("configmap", "fenced")


@pytest.mark.long
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP], ids=repr)
def test_hand_over_with_a_backlog_and_the_default_lease(cluster, start_operator, ending):
    """Prints, under `pytest -s`, the time from the signal to the successor's first bind."""
    cluster.add_queue("default")
    leader = start_operator("--leader-elect", roles="batch")
    eventually(lambda: leads(leader))
    standby = start_operator("--leader-elect", roles="batch")
    cluster.create_all(gang(f"g{n}", 8, gpus=1) for n in range(150))
    cluster.add_nodes(125, gpus=8)
    eventually(lambda: binds(leader) > 100)

    signalled = time.monotonic()
    leader.send(ending)
    eventually(lambda: "leading" in standby.log)  # Scraping all along would slow it down.
    eventually(lambda: binds(standby))
    print(f"\n{ending.name}: {time.monotonic() - signalled:.2f} s")
    print(*sorted((leader.log + standby.log).splitlines())[-4:], sep="\n")
    eventually(lambda: len(cluster.running()), 1000, seconds=120)
    if ending == signal.SIGSTOP:
        leader.thaw()
        assert leader.wait() == 1
    consistently(lambda: Counter(members_bound(cluster).values()), {8: 125})
