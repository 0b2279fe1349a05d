"""The faults. Each lasts a few seconds and then undoes itself."""

import contextlib
import signal
import threading
import time
from collections import Counter, defaultdict
from random import Random

from tests.e2e.harness import RUN_SECONDS, STOP_SECONDS, ApiError, eventually
from tests.soak import world
from tests.soak.checker.history import Trouble
from tests.soak.checker.picture import NODE_LOST_SECONDS
from tests.soak.gateway import BROKEN_EVENTS
from volcano_py.testing import merged

_WATCHED = ("pods", "pods", "nodes", "podgroups", "resourceclaims", "queues", "jobs", "")
_LONGEST_PAUSE_SECONDS = 15


class Faults:
    """Each public method is a fault, and draws its choices from the generator that it is given."""

    def __init__(self, cluster, fleet, history, namespaces):
        self._cluster = cluster
        self._fleet = fleet
        self._history = history
        self._namespaces = namespaces
        self._locks = defaultdict(threading.Lock)

    def kill(self, random):
        with self._on_replica("kill", random) as replica, replica.lock:
            replica.process.kill()
            time.sleep(random.uniform(0, 2))
            replica.process.start(wait=False)

    def terminate(self, random):
        with self._on_replica("terminate", random) as replica, replica.lock:
            replica.process.stop()
            replica.process.start(wait=False)

    def freeze(self, random):
        with self._on_replica("freeze", random) as replica, replica.lock:
            replica.process.freeze()
            time.sleep(random.choice([1, 3, self._fleet.lease_seconds + 2]))
            replica.process.thaw()

    def restart_api_server(self, _):
        with self._locks["API server"], self._troubling("restart", self._fleet.replicas):
            self._fleet.api_server.restart()

    def pause_etcd(self, random):
        """Both API servers stand still. Requests that they hold take effect afterwards."""
        etcd = self._cluster.sandbox.etcd
        with self._locks["etcd"], self._troubling("pause", self._fleet.replicas):
            etcd.send(signal.SIGSTOP)
            time.sleep(random.choice([2, 5, _LONGEST_PAUSE_SECONDS]))
            etcd.send(signal.SIGCONT)

    def throttle(self, random):
        self._meddle("429", random, lambda request: True)

    def fail_requests(self, random):
        self._meddle("500", random, lambda request: True)

    def fail_pod_writes(self, random):
        self._meddle("500", random, lambda r: r.method != "GET" and "/pods/" in r.path, "batch")

    def fail_after_writing(self, random):
        self._meddle("500 after the write", random, lambda request: request.method != "GET")

    def lose_bind_answers(self, random):
        role = random.choice(["batch", "batch", "agent"])
        self._meddle("lost answer", random, lambda r: r.path.endswith("/binding"), role)

    def lose_write_answers(self, random):
        self._meddle("lost answer", random, lambda request: request.method != "GET")

    def reset_connections(self, random):
        with self._on_replica("reset", random) as replica:
            for _ in range(random.randint(1, 5)):
                replica.proxy.reset()
                time.sleep(random.uniform(0, 1))

    def refuse_connections(self, random):
        with self._on_replica("refuse", random) as replica:
            replica.proxy.refuse()
            time.sleep(random.uniform(1, 4))
            replica.proxy.recover()

    def silence_connections(self, random):
        with self._on_replica("silence", random) as replica:
            random.choice([replica.proxy.go_silent, replica.proxy.lose_answers])()

    def silence_watches(self, random):
        with self._on_replica("silent watch", random) as replica:
            replica.gateway.silence(random.choice(_WATCHED))

    def expire_watches(self, random):
        """After a silence, so that there are deletions to miss."""
        with self._on_replica("410", random) as replica:
            replica.gateway.silence()
            time.sleep(random.uniform(0, 3))
            replica.gateway.expire()

    def break_watches(self, random):
        """Every watch ends, and the next one of each kind gets an error or garbage for an event."""
        mishap, met = random.choice(list(BROKEN_EVENTS)), Counter()

        def meddler(request):
            met[request.path] += "watch" in request.query
            return mishap if "watch" in request.query and met[request.path] == 1 else None

        with self._on_replica(mishap, random) as replica:
            replica.gateway.meddlers.append(meddler)
            replica.proxy.reset()
            time.sleep(random.uniform(2, 5))
            replica.gateway.meddlers.remove(meddler)

    def rotate_token(self, random):
        with self._on_replica("token", random) as replica, self._locks["token"]:
            replica.rotate_token()

    def recreate_node(self, random):
        """Its pods outlast a short absence, and after a long one Kubernetes deletes them."""
        node = random.choice(world.nodes())
        with self._without(node, random):
            pods = self._cluster.api.items(
                "pods", fieldSelector=f"spec.nodeName={node['metadata']['name']}"
            )
            for pod in pods if random.random() < 0.6 else ():
                if pod["status"]["phase"] in ("Pending", "Running"):
                    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
                    with contextlib.suppress(ApiError):
                        self._cluster.delete("pod", name, namespace, gracePeriodSeconds=0)

    def kill_node(self, random):
        """It comes back before its pods count as lost, soon after, or once gangs are released."""
        name = self._busy_node(random)
        with self._locks[name]:
            self._cluster.kill_node(name)
            time.sleep(NODE_LOST_SECONDS + random.choice([-2, 3, 3, 12]))
            self._cluster.revive_node(name)

    def drain_slowly(self, random):
        """The pods of a node are deleted, and keep their room and their names for long."""
        slow = {RUN_SECONDS: "30", STOP_SECONDS: str(random.randint(5, 15))}
        node = self._busy_node(random)
        for name, namespace in self._pods(f"status.phase=Running,spec.nodeName={node}"):
            with contextlib.suppress(ApiError):  # It has gone meanwhile.
                self._cluster.annotate("pod", name, slow, namespace)
                self._cluster.delete("pod", name, namespace)

    def collect_pods(self, random):
        """Kubernetes deletes pods that have succeeded, as when their node is scaled away."""
        until = time.time() + random.uniform(4, 8)
        while time.time() < until:
            for name, namespace in self._pods("status.phase=Succeeded"):
                with contextlib.suppress(ApiError):
                    self._cluster.delete("pod", name, namespace, gracePeriodSeconds=0)
            time.sleep(0.5)

    def recreate_queue(self, random):
        name = random.choice(world.LEAF_QUEUES)
        (queue,) = (q for q in world.queues(self._namespaces) if q["metadata"]["name"] == name)
        if not self._fleet.release:
            queue = merged(queue, {"spec": world.new_queue_fields().get(name, {})})
        with self._without(queue, random):
            pass

    def recreate_hyper_node(self, random):
        with self._without(random.choice(world.hyper_nodes()), random):
            pass

    def _pods(self, selector):
        pods = self._cluster.api.items("pods", fieldSelector=selector)
        return [(pod["metadata"]["name"], pod["metadata"]["namespace"]) for pod in pods]

    def _busy_node(self, random):
        """The more pods a node runs, the likelier it is."""
        running = self._cluster.api.items("pods", fieldSelector="status.phase=Running")
        names = (pod["spec"]["nodeName"] for pod in running)
        return random.choice([n for n in names if n not in world.CLOSED_NODES] or ["node-0"])

    @contextlib.contextmanager
    def _without(self, manifest, random):
        kind, name = self._cluster.api.kind_of(manifest), manifest["metadata"]["name"]
        path, client = kind.path("", name), self._cluster.api.client
        with self._locks[name]:
            # The webhook may be down.
            eventually(lambda: self._cluster.api.run(client.delete(path)) or True, seconds=300)
            yield
            time.sleep(random.uniform(0, 5))
            ensure(self._cluster, manifest)

    def _meddle(self, mishap, random, applies, role=None):
        share, dice = random.choice([0.3, 0.6, 1.0]), Random(random.random())

        def meddler(request):
            return mishap if applies(request) and dice.random() < share else None

        with self._on_replica(mishap, random, role) as replica:
            replica.gateway.meddlers.append(meddler)
            time.sleep(random.uniform(2, 5))
            replica.gateway.meddlers.remove(meddler)

    @contextlib.contextmanager
    def _on_replica(self, fault, random, role=None):
        role = role or random.choice((*self._fleet.roles, "batch", "batch"))
        replica = self._fleet.pick(role, leader=random.random() < 0.8)
        with self._troubling(fault, [replica]):
            yield replica

    @contextlib.contextmanager
    def _troubling(self, fault, replicas):
        troubles = [Trouble(fault, replica.name, time.time()) for replica in replicas]
        self._history.troubles.extend(troubles)
        yield
        for trouble in troubles:
            trouble.ended = time.time()


def ensure(cluster, manifest):
    """Create it, however long the webhook is down or behind."""

    def created():
        try:
            return cluster.create(manifest)
        except ApiError as error:
            assert error.status == 409, error
            return True

    eventually(created, seconds=300)
