"""A real Kubernetes control plane on loopback."""

import contextlib
import fcntl
import http.client
import json
import secrets
import shutil
import ssl
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Self

from volcano_py.api.base import Json
from volcano_py.api.crds import custom_resource_definitions
from volcano_py.errors import UserError
from volcano_py.kube.client import ApiError
from volcano_py.sandbox import tools
from volcano_py.sandbox.api import Api
from volcano_py.sandbox.certificates import write_certificate, write_key
from volcano_py.sandbox.kubelet.script import INSTANT, Pace
from volcano_py.sandbox.kubernetes import find_kubernetes
from volcano_py.sandbox.process import LOOPBACK, Process, free_port

OPERATOR_USER = "volcano-py"
"""A second administrator, so that a webhook can tell volcano-py's writes from a user's."""
DEVICES_SINCE = (1, 34)
"""The first Kubernetes that serves resource.k8s.io/v1."""

# A gate alone does not make the API server serve the kinds that come with it.
_APIS_OF_GATES = {"DRADeviceTaints": "resource.k8s.io/v1alpha3"}
_CRD_SECONDS = 60


class Sandbox:
    """Entering it starts etcd and the API server and installs the CRDs. Leaving it ends all.

    The controller manager, kube-scheduler and the kubelets run when they are started.
    """

    def __init__(
        self,
        *,
        kubernetes: str | Path = tools.KUBERNETES_VERSION,
        feature_gates: Mapping[str, bool] | None = None,
        pace: Pace = INSTANT,
    ) -> None:
        """`kubernetes` is a version or a folder of programs. The gates are Kubernetes' own."""
        if sys.platform != "linux":
            raise UserError("the sandbox runs only on Linux")
        self.kubernetes = find_kubernetes(kubernetes)
        self.programs = self.kubernetes.folder
        # Without this gate, the fields that share a device are silently dropped.
        usual = {"DRAConsumableCapacity": True} if self.kubernetes.version >= DEVICES_SINCE else {}
        self.feature_gates = usual | dict(feature_gates or {})
        self._pace = pace

    def __enter__(self) -> Self:
        self._processes: list[Process] = []
        self._cleanup = contextlib.ExitStack()
        with self._cleanup:
            self.folder = self._cleanup.enter_context(_state_folder())
            self.certificate = write_certificate(self.folder)
            self.port = free_port()
            self.token, self.operator_token = secrets.token_hex(16), secrets.token_hex(16)
            self.kubeconfig = self.write_kubeconfig("kubeconfig", self.token)
            self.api = Api(self.kubeconfig)
            self._cleanup.callback(self.api.close)

            self.etcd_port = free_port()
            self.etcd = self._etcd(self.etcd_port)
            self.api_server = self._api_server(self.etcd_port)
            self.controller_manager = self._controller_manager()
            self.kube_scheduler = self._kube_scheduler()
            self.kubelets = self._kubelets()

            self.etcd.start()
            self.api_server.start()
            # Before the controller manager starts, which looks for new kinds only every 30 s.
            self.install_crds(custom_resource_definitions())
            self.add_namespace("default")
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def start_cluster(self) -> None:
        """Start what makes pods come and go: the controller manager and the kubelets."""
        self.kubelets.start(wait=False)
        self.controller_manager.start()
        self.kubelets.wait_until_ready()

    def adopt(self, process: Process) -> None:
        """End this process with the sandbox."""
        self._processes.append(process)
        self._cleanup.callback(process.kill)

    def check(self) -> None:
        """Raise if a process has ended. For callers that start them all and stop none."""
        for process in self._processes:
            process.check()

    def install_crds(self, definitions: list[Json]) -> None:
        self.api.create_all(definitions)
        deadline = time.monotonic() + _CRD_SECONDS
        wanted = {definition["metadata"]["name"] for definition in definitions}
        while missing := wanted - set(map(str, self.api.discover())):
            if time.monotonic() > deadline:
                raise UserError(f"the API server does not serve {', '.join(sorted(missing))}")
            time.sleep(0.05)

    def add_namespace(self, name: str, labels: dict[str, str] | None = None) -> None:
        """Make a namespace that takes pods at once, with or without the controller manager."""
        for kind, metadata in (
            ("Namespace", {"name": name, "labels": labels}),
            ("ServiceAccount", {"name": "default", "namespace": name}),
        ):
            try:
                self.api.create({"apiVersion": "v1", "kind": kind, "metadata": metadata})
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT:
                    raise

    def service_account_token(self, namespace: str, name: str) -> str:
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        request = {"spec": {"expirationSeconds": 24 * 3600}}
        return str(self.api.request("POST", path, request)["status"]["token"])

    def write_kubeconfig(
        self, name: str, token: str, *, port: int | None = None, namespace: str = "default"
    ) -> Path:
        cluster = {
            "server": f"https://{LOOPBACK}:{port or self.port}",
            "certificate-authority": str(self.certificate),
        }
        context = {"cluster": "sandbox", "user": "sandbox", "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": context}],
            "current-context": "sandbox",
        }
        return self._write(name, json.dumps(config, indent=2))

    def _write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.touch(mode=0o600)
        path.write_text(text)
        return path

    def _process(self, name: str, *command: str | Path) -> Process:
        process = Process(command, self.folder / f"{name}.log")
        self.adopt(process)
        return process

    def _component(self, name: str, port: int, *flags: str) -> Process:
        gates = ",".join(f"{gate}={str(on).lower()}" for gate, on in self.feature_gates.items())
        process = self._process(
            name,
            self.programs / name,
            f"--bind-address={LOOPBACK}",
            f"--secure-port={port}",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self.certificate.with_suffix('.key')}",
            f"--feature-gates={gates}",
            *flags,
        )
        tls = ssl.create_default_context(cafile=self.certificate)
        probe = "/healthz" if name == "kube-controller-manager" else "/readyz"
        process.ready = lambda: fetch(port, probe, tls)[0] == HTTPStatus.OK
        return process

    def _etcd(self, port: int) -> Process:
        clients, peers = f"http://{LOOPBACK}:{port}", f"http://{LOOPBACK}:{free_port()}"
        etcd = self._process(
            "etcd",
            self.kubernetes.etcd,
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            # A watch that names no version fails unless the server's cache hears from etcd in 3 s.
            "--experimental-watch-progress-notify-interval=1s",
            "--election-timeout=500",  # The shortest allowed. A lone member still waits out one.
            "--unsafe-no-fsync",  # The data is thrown away.
        )
        etcd.ready = lambda: fetch(port, "/health")[0] == HTTPStatus.OK
        return etcd

    def _api_server(self, etcd_port: int) -> Process:
        users = {"admin": self.token, OPERATOR_USER: self.operator_token}
        rows = [f"{token},{user},{user},system:masters\n" for user, token in users.items()]
        tokens = self._write("tokens.csv", "".join(rows))
        signing_key = self.folder / "service-accounts.key"
        write_key(signing_key)
        apis = [api for gate, api in _APIS_OF_GATES.items() if self.feature_gates.get(gate)]
        return self._component(
            "kube-apiserver",
            self.port,
            f"--etcd-servers=http://{LOOPBACK}:{etcd_port}",
            f"--advertise-address={LOOPBACK}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            f"--runtime-config={','.join(f'{api}=true' for api in apis)}",
            f"--token-auth-file={tokens}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={signing_key}",
            f"--service-account-signing-key-file={signing_key}",
            "--shutdown-watch-termination-grace-period=1s",
            # It taints new nodes as not ready, for the node lifecycle controller to undo.
            "--disable-admission-plugins=TaintNodesByCondition",
        )

    def _controller_manager(self) -> Process:
        return self._component(
            "kube-controller-manager",
            free_port(),
            f"--kubeconfig={self.kubeconfig}",
            f"--root-ca-file={self.certificate}",
            f"--flex-volume-plugin-dir={self.folder / 'flex-volumes'}",
            "--leader-elect=false",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
            # Simulated nodes send no heartbeats, and have no use for a TTL annotation.
            "--controllers=*,-node-lifecycle-controller,-ttl-controller",
        )

    def _kube_scheduler(self) -> Process:
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": 10000, "burst": 10000},
            "leaderElection": {"leaderElect": False},
        }
        path = self._write("kube-scheduler.json", json.dumps(config))
        return self._component("kube-scheduler", free_port(), f"--config={path}")

    def _kubelets(self) -> Process:
        program = sys.executable, "-m", "volcano_py.sandbox.kubelet"
        kubelets = self._process("kubelets", *program, self.kubeconfig, *map(str, self._pace))
        kubelets.ready = lambda: f"ready as process {kubelets.pid}\n" in kubelets.log
        return kubelets


def fetch(port: int, path: str, tls: ssl.SSLContext | None = None) -> tuple[int, str]:
    """GET from a server on loopback. The status is 0 if no answer came."""
    connection = (
        http.client.HTTPSConnection(LOOPBACK, port, timeout=10, context=tls)
        if tls
        else http.client.HTTPConnection(LOOPBACK, port, timeout=10)
    )
    with contextlib.closing(connection):
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except (OSError, http.client.HTTPException) as error:
            return 0, str(error)


@contextlib.contextmanager
def _state_folder() -> Iterator[Path]:
    """Make a private folder, and remove those of sandboxes that were killed."""
    parent = tools.cache_folder() / "sandboxes"
    parent.mkdir(exist_ok=True)
    for marker in parent.glob("*/in-use"):
        with contextlib.suppress(OSError), marker.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(marker.parent)
    folder = Path(tempfile.mkdtemp(prefix="", dir=parent))
    with (folder / "new").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (folder / "new").rename(folder / "in-use")  # So that it is never seen unlocked.
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
