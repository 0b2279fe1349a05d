"""Every change to the kinds that matter, and what the soak itself did."""

import contextlib
import http.client
import json
import socket
import ssl
import threading
import time
from dataclasses import dataclass, field
from typing import NamedTuple

PATHS = {
    "Pod": "/api/v1/pods",
    "Node": "/api/v1/nodes",
    "PersistentVolume": "/api/v1/persistentvolumes",
    "PersistentVolumeClaim": "/api/v1/persistentvolumeclaims",
    "ResourceClaim": "/apis/resource.k8s.io/v1/resourceclaims",
    "ResourceSlice": "/apis/resource.k8s.io/v1/resourceslices",
    "PodGroup": "/apis/scheduling.volcano.sh/v1beta1/podgroups",
    "Queue": "/apis/scheduling.volcano.sh/v1beta1/queues",
    "NamespaceQueue": "/apis/scheduling.volcano.sh/v1beta1/namespacequeues",
    "HyperNode": "/apis/topology.volcano.sh/v1alpha1/hypernodes",
    "Job": "/apis/batch.volcano.sh/v1alpha1/jobs",
    "BatchJob": "/apis/batch/v1/jobs",
    "CronJob": "/apis/batch.volcano.sh/v1alpha1/cronjobs",
    "JobFlow": "/apis/flow.volcano.sh/v1alpha1/jobflows",
    "UsageRecord": "/apis/accounting.volcano-py.io/v1alpha1/usagerecords",
}
_WATCH = "watch=true&timeoutSeconds=86400"


class Change(NamedTuple):
    version: int
    """All kinds are in one etcd, so their versions give one order."""
    at: float
    kind: str
    deleted: bool
    body: dict


class Write(NamedTuple):
    at: float
    role: str
    replica: str
    method: str
    path: str
    status: int


@dataclass
class Trouble:
    fault: str
    replica: str
    began: float
    ended: float = float("inf")

    def touches(self, since, until):
        return self.began <= until and since <= self.ended


@dataclass
class History:
    changes: list[Change] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    troubles: list[Trouble] = field(default_factory=list)
    leaderless_roles: list[str] = field(default_factory=list)
    """Those whose replicas are all active."""


def key_of(body):
    metadata = body["metadata"]
    return "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))


class Recorder:
    """Watches an API server that no fault touches, so it misses nothing."""

    def __init__(self, history, address, certificate, token):
        self._history = history
        self._address = address
        self._tls = ssl.create_default_context(cafile=certificate)
        self._headers = {"Authorization": f"Bearer {token}"}
        self._live = {kind: {} for kind in PATHS}
        # A watch that names no version fails if the server's cache of a quiet kind lags.
        first = {kind: self._list_anew(kind) for kind in PATHS}
        self._watches = {kind: self._watch(kind, first[kind]) for kind in PATHS}
        self._closing = False
        self._reconnecting = threading.Lock()
        self._threads = {
            k: threading.Thread(target=self._follow, args=[k, first[k]]) for k in PATHS
        }
        for thread in self._threads.values():
            thread.start()

    def close(self):
        with self._reconnecting:
            self._closing = True
        for kind, (connection, _) in self._watches.items():
            if connection.sock:
                with contextlib.suppress(OSError):  # The server has closed it.
                    socket.socket.shutdown(connection.sock, socket.SHUT_RDWR)
            self._threads[kind].join()
            connection.close()

    def live(self, kind):
        """The objects as last seen, by key."""
        if not self._threads[kind].is_alive():
            raise RuntimeError(f"the checker's watch of {kind} ended, so its history has a gap")
        return self._live[kind].copy()

    def caught_up(self):
        """Whether consistent lists show just what the watches have."""
        for kind, path in PATHS.items():
            connection, response = self._get(path)
            listed = json.load(response)["items"]
            connection.close()
            if _versions(listed) != _versions(self.live(kind).values()):
                return False
        return True

    def _get(self, path):
        connection = http.client.HTTPSConnection(*self._address, context=self._tls)
        connection.request("GET", path, headers=self._headers)
        response = connection.getresponse()
        while response.status == 429:  # The cache of a CRD that has changed is not ready.
            response.read()
            time.sleep(0.2)
            connection.request("GET", path, headers=self._headers)
            response = connection.getresponse()
        assert response.status == 200, f"{path}: {response.read()}"
        return connection, response

    def _watch(self, kind, version):
        return self._get(f"{PATHS[kind]}?{_WATCH}&resourceVersion={version}")

    def _follow(self, kind, version):
        """The API server drops a watcher that reads too slowly, so go on from the last event."""
        while not self._closing:
            expired = False
            with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
                for line in self._watches[kind][1]:
                    event = json.loads(line)
                    if not (expired := event["type"] == "ERROR"):
                        self._note(kind, event["object"], event["type"] == "DELETED")
                        version = max(
                            version, event["object"]["metadata"]["resourceVersion"], key=int
                        )
            with self._reconnecting:
                if self._closing or (expired and "volcano" not in PATHS[kind]):
                    return  # `live` reports it, unless the run is over.
                self._watches[kind][0].close()
                version = self._list_anew(kind) if expired else version
                self._watches[kind] = self._watch(kind, version)

    def _list_anew(self, kind):
        """A change to a CRD expires its watches. Only each object's last version is then seen."""
        connection, response = self._get(PATHS[kind])
        listed = json.load(response)
        connection.close()
        version, seen = listed["metadata"]["resourceVersion"], _versions(self._live[kind].values())
        for key in seen.keys() - _versions(listed["items"]).keys():
            self._note(kind, self._live[kind][key], True, version)
        for body in listed["items"]:
            if seen.get(key_of(body)) != body["metadata"]["resourceVersion"]:
                self._note(kind, body, False)
        return version

    def _note(self, kind, body, deleted, version=None):
        body["metadata"].pop("managedFields", None)
        version = int(version or body["metadata"]["resourceVersion"])
        self._history.changes.append(Change(version, time.time(), kind, deleted, body))
        if deleted:
            self._live[kind].pop(key_of(body), None)
        else:
            self._live[kind][key_of(body)] = body


def _versions(bodies):
    return {key_of(body): body["metadata"]["resourceVersion"] for body in bodies}
