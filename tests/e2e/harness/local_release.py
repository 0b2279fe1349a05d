"""The chart on a sandbox of its own, with local processes in place of its containers."""

import base64
import contextlib
import re

from tests.e2e.harness.chart import NAMESPACE, RELEASE, Release
from tests.e2e.harness.cluster import Cluster
from tests.e2e.harness.operator import Operator
from tests.e2e.harness.waiting import eventually
from volcano_py.sandbox.control_plane import Sandbox
from volcano_py.sandbox.process import LOOPBACK, free_port


@contextlib.contextmanager
def bare_cluster(**sandbox_options):
    """A cluster that has never seen volcano-py, not even its CRDs."""
    with Sandbox(**sandbox_options) as sandbox:
        cluster = Cluster(sandbox)
        for name in cluster.names("crd"):
            cluster.delete("crd", name)
        eventually(lambda: cluster.names("crd"), set())
        sandbox.start_cluster()
        sandbox.add_namespace(NAMESPACE, {"pod-security.kubernetes.io/enforce": "restricted"})
        yield cluster


def wait_until_crds_are_served(cluster):
    """A kind can be watched only a moment after the first request for it."""
    names, api = cluster.names("crd"), cluster.api
    eventually(lambda: names <= set(map(str, api.discover())))
    for name in names:
        # Only the watch cache answers a list from version 0.
        path = cluster.path(name, namespace="") + "?resourceVersion=0"
        eventually(lambda path=path: api.answers(path))


class LocalRelease(Release):
    def __init__(self, cluster):
        super().__init__(cluster, f"--set=webhook.port={free_port()}")

    def start_pods(self, *, webhook_reachable=True):
        """Give the scheduler and the controllers, once the standard queues exist.

        In a cluster the webhook cannot be reached for some seconds after its pod has started.
        """
        # The sandbox has no pod network, so the Service becomes a name for loopback.
        alias = {"spec": {"type": "ExternalName", "externalName": LOOPBACK}}
        self._cluster.patch("service", f"{RELEASE}-webhook", alias, NAMESPACE)
        wait_until_crds_are_served(self._cluster)
        pods = [LocalPod(self._cluster, name) for name in ("scheduler", "controllers")]
        if not webhook_reachable:
            pods[1].command.append(f"--webhook-address={LOOPBACK}:{free_port()}")
        for pod in pods:
            pod.start(wait=False)
        for pod in pods:
            pod.wait_until_ready()
        eventually(lambda: pods[1].metric("volcano_leader"), 1)
        pods[1].wait_for_standard_queues()
        return pods


class LocalPod(Operator):
    """A Deployment's own arguments, volumes and account. Only paths and addresses are moved."""

    def __init__(self, cluster, component):
        name = f"{RELEASE}-{component}"
        spec = cluster.get("deployment", name, NAMESPACE)["spec"]["template"]["spec"]
        (container,) = spec["containers"]
        assert container["command"] == ["volcano-py", "run"]
        self._root = cluster.sandbox.folder / name
        sources = {volume["name"]: volume for volume in spec["volumes"]}
        self._mounts = {m["mountPath"]: sources[m["name"]] for m in container["volumeMounts"]}
        flags = [
            re.sub("=:", f"={LOOPBACK}:", flag).replace("=/", f"={self._root}/")
            for flag in container["args"]
        ]
        token = cluster.sandbox.service_account_token(NAMESPACE, spec["serviceAccountName"])
        super().__init__(cluster, token, *flags, namespace=NAMESPACE)
        self.sync_volumes()

    def sync_volumes(self):
        """As a kubelet does about once a minute."""
        for path, volume in self._mounts.items():
            folder = self._root / path.lstrip("/")
            folder.mkdir(parents=True, exist_ok=True)
            for name, content in self._files(volume).items():
                (folder / "draft").write_bytes(content)
                (folder / "draft").replace(folder / name)

    def _files(self, volume):
        if "secret" in volume:
            data = self._cluster.get("secret", volume["secret"]["secretName"], NAMESPACE)["data"]
            return {name: base64.b64decode(value) for name, value in data.items()}
        data = self._cluster.get("configmap", volume["configMap"]["name"], NAMESPACE)["data"]
        return {name: value.encode() for name, value in data.items()}
