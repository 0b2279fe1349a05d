"""Two replicas of each role, each behind its own proxies, and the API server that they use."""

import base64
import itertools
import re
import ssl
import sys
import threading
import time
from collections import Counter
from pathlib import Path

from tests.e2e.harness import Operator, eventually
from tests.e2e.harness.accounts import COMPONENTS
from tests.e2e.harness.chart import NAMESPACE, RELEASE, render
from tests.e2e.harness.proxy import FaultProxy
from tests.soak import world
from tests.soak.checker.history import Trouble
from tests.soak.checker.safety import Finding
from tests.soak.gateway import Gateway
from volcano_py.sandbox.control_plane import fetch
from volcano_py.sandbox.process import Process, free_port

ROLES = ("batch", "controllers", "agent", "sharding")

# An API server that has just started has not read its RBAC rules yet.
_PASSING_ERRORS = "cannot reach|injected|Unauthorized|forbidden"
_secret_numbers = itertools.count()


class Replica:
    def __init__(self, cluster, history, server_port, role, number, flags, options):
        self.role, self.name = role, f"{role}-{number}"
        self.lock = threading.Lock()
        """Held while a fault keeps the process dead or frozen."""
        self.gateway = Gateway(cluster.sandbox, server_port, history, role, self.name)
        self.proxy = FaultProxy(cluster.sandbox, self.gateway.port)
        self._cluster = cluster
        self._secret = None
        self.process = Operator(
            cluster,
            self._new_token(),
            *flags,
            roles="controllers,webhook" if role == "controllers" else role,
            config=world.scheduler_config(release=options.release) if role == "batch" else None,
            proxy=self.proxy,
        )
        if options.bug and role == "batch":
            self.process.command[1:3] = [str(Path(__file__).with_name("bugs.py")), options.bug]
        if release := options.release:
            self.process.command[0] = str(release.python)
            self.process.environment["PYTHONPATH"] = str(release.source / "src")

    def upgrade(self):
        self.process.command[0] = sys.executable
        del self.process.environment["PYTHONPATH"]
        if self.role == "batch":
            self.process.configure(world.scheduler_config())

    def flag(self, name):
        return next(w.partition("=")[2] for w in self.process.command if w.startswith(f"{name}="))

    def rotate_token(self):
        """A token lasts as long as the Secret that it is bound to."""
        old, sandbox = self._secret, self._cluster.sandbox
        options = {"port": self.proxy.port, "namespace": self._cluster.namespace}
        draft = sandbox.write_kubeconfig(f"{self.name}.draft", self._new_token(), **options)
        draft.replace(self.flag("--kubeconfig"))
        self._cluster.delete("secret", old, NAMESPACE)

    def _new_token(self):
        self._secret = f"soak-token-{next(_secret_numbers)}"
        secret = {"apiVersion": "v1", "kind": "Secret"}
        self._cluster.create(secret | {"metadata": {"namespace": NAMESPACE, "name": self._secret}})
        account = f"{RELEASE}-{COMPONENTS[self.role]}"
        path = self._cluster.path("serviceaccount", account, NAMESPACE, "token")
        spec = {"expirationSeconds": 24 * 3600, "boundObjectRef": secret | {"name": self._secret}}
        return self._cluster.api.request("POST", path, {"spec": spec})["status"]["token"]


class Fleet:
    """The sandbox's own API server stays up, so work goes on arriving while this one is down."""

    def __init__(self, cluster, history, options):
        self.lease_seconds = lease_seconds = options.lease_seconds
        self.release = options.release
        """The earlier release that runs, if one does."""
        self.exits = Counter()
        self.findings = []
        self._cluster = cluster
        self._history = history
        sandbox, sharded = cluster.sandbox, options.sharded
        port = sandbox.port if options.small else free_port()
        self.api_server = None if options.small else _second_api_server(sandbox, port)
        self.roles = [role for role in ROLES if sharded or role != "sharding"]
        flags = [
            f"--leader-elect-lease-duration={lease_seconds}s",
            f"--watch-timeout={lease_seconds * 2 // 3}",
            "--feature-gates=NamespaceQueue=true",
        ]
        hard = ["--scheduler-sharding-mode=hard"] * sharded
        config_map = f"--sharding-configmap={cluster.namespace}/volcano-sharding-configmap"
        own = {"batch": [*hard], "agent": [*hard], "sharding": [config_map], "controllers": []}
        history.leaderless_roles += ["batch"] * options.all_active
        for role in own.keys() - history.leaderless_roles:
            own[role].append("--leader-elect")
        self.replicas = [
            Replica(cluster, history, port, role, n, flags + own[role], options)
            for role in self.roles
            for n in range(1 if options.small and role != "batch" else 2)
        ]

    def start(self):
        if self.api_server:
            self.api_server.start()
        for replica in self.replicas:
            replica.process.start(wait=False)
        for replica in self.replicas:
            self._await(replica)
        assert not self.findings, self.findings[0].evidence
        self._cluster.create(self._webhooks())

    def upgrade(self):
        """Roll the replicas one by one, so that both releases run side by side."""
        for replica in self.replicas:
            self._roll(replica, replica.upgrade)
        self.release = None
        configuration = self._webhooks()
        name = configuration["metadata"]["name"]
        self._cluster.patch("validatingwebhookconfiguration", name, configuration)

    def reload(self):
        """Give the batch replicas the config that they have, and wait until they have read it."""
        for process in (replica.process for replica in self.of_role("batch")):
            eventually(process.ready, seconds=300)
            reloads = process.log.count("reloaded")
            process.configure(process.config_file.read_text() + "# Once more.\n")
            eventually(lambda p=process, before=reloads: p.log.count("reloaded") > before)

    def roll_batch_leader(self):
        self._roll(self.pick("batch", leader=True))

    def _roll(self, replica, while_stopped=lambda: None):
        trouble = Trouble("terminate", replica.name, time.time())
        self._history.troubles.append(trouble)
        with replica.lock:
            replica.process.stop()
            while_stopped()
            replica.process.start(wait=False)
        self._await(replica)
        trouble.ended = time.time()

    def close(self):
        for replica in self.replicas:
            replica.process.kill()
            replica.proxy.refuse()
            replica.gateway.close()
        if self.api_server:
            self.api_server.kill()

    def of_role(self, role):
        return [replica for replica in self.replicas if replica.role == role]

    def pick(self, role, leader):
        renewals = (w for w in reversed(self._history.writes) if w.role == role and w.status == 200)
        holder = next((write.replica for write in renewals if "/leases" in write.path), None)
        return min(self.of_role(role), key=lambda replica: (replica.name == holder) != leader)

    def revive(self):
        """Restart what has ended, as a kubelet would."""
        for replica in self.replicas:
            if replica.lock.acquire(blocking=False):
                if not replica.process.running:
                    self._judge_exit(replica)
                    replica.process.start(wait=False)
                replica.lock.release()

    def complaints(self):
        """What no fault should make a process log."""
        for replica in self.replicas:
            log = replica.process.log
            for found in re.findall(r"(?m)^.*(?:Traceback|rebuilding the cache).*$", log)[:1]:
                yield Finding("process", time.time(), f"{replica.name} logged: {found}")

    def _await(self, replica):
        eventually(lambda: self.revive() or self.findings or replica.process.ready(), seconds=300)

    def _judge_exit(self, replica):
        now, status = time.time(), replica.process.wait()
        last_words = replica.process.log.strip().rpartition("\n")[2]
        troubles = [t for t in self._history.troubles if t.replica == replica.name]
        provoked = any(trouble.touches(now - 2 * self.lease_seconds, now) for trouble in troubles)
        if status == 1 and "lost the Lease" in last_words:
            # A starved machine makes a leader give up too, and it is right to.
            self.exits["Leases lost to a fault" if provoked else "Leases lost to load"] += 1
        elif status == 1 and provoked and re.search(_PASSING_ERRORS, last_words):
            self.exits["starts that met a fault"] += 1
        else:
            evidence = f"{replica.name} ended with status {status}: {replica.process.log[-3000:]}"
            self.findings.append(Finding("process", now, evidence))

    def _webhooks(self):
        """The chart's, sent to one replica, so that they are down whenever it is."""
        chart = render(chart=self.release.chart) if self.release else render()
        configuration = next(v for k, v in chart.items() if k[0].startswith("ValidatingWebhook"))
        address = self.of_role("controllers")[0].flag("--webhook-address")
        authority = base64.b64encode(self._cluster.sandbox.certificate.read_bytes()).decode()
        for hook in configuration["webhooks"]:
            url = f"https://{address}{hook['clientConfig']['service']['path']}"
            hook |= {"clientConfig": {"url": url, "caBundle": authority}, "timeoutSeconds": 2}
        return configuration


def _second_api_server(sandbox, port):
    command = [*sandbox.api_server.command, f"--secure-port={port}"]
    process = Process(command, sandbox.folder / f"kube-apiserver-{port}.log")
    tls = ssl.create_default_context(cafile=sandbox.certificate)
    process.ready = lambda: fetch(port, "/readyz", tls)[0] == 200
    sandbox.adopt(process)
    return process
