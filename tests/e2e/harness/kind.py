"""A kind cluster with the chart installed, for `make e2e-kind`. It needs Docker."""

import contextlib
import subprocess
from pathlib import Path

import yaml

from tests.e2e.harness.chart import Release
from tests.e2e.harness.cluster import ClusterView
from tests.e2e.harness.waiting import eventually
from volcano_py.sandbox import tools
from volcano_py.sandbox.api import Api
from volcano_py.sandbox.manifests import GPU

_NAME = "volcano-py-e2e"
_NAMESPACE = "default"
_CONFIG = {
    "apiVersion": "kind.x-k8s.io/v1alpha4",
    "kind": "Cluster",
    "nodes": [{"role": "control-plane"}, {"role": "worker"}, {"role": "worker"}],
}


@contextlib.contextmanager
def kind_cluster(image: str, folder: Path):
    """Two workers with 8 GPUs each, which exist only as numbers."""
    program = tools.install("kubernetes-kind=0.31.0") / "kind"
    kubeconfig, config = folder / "kubeconfig", folder / "kind.yaml"
    config.write_text(yaml.safe_dump(_CONFIG))

    def kind(*arguments):
        subprocess.run([program, *arguments, f"--name={_NAME}"], check=True)

    with contextlib.ExitStack() as cleanup:
        kind("create", "cluster", f"--config={config}", f"--kubeconfig={kubeconfig}", "--wait=5m")
        cleanup.callback(kind, "delete", "cluster", f"--kubeconfig={kubeconfig}")
        kind("load", "docker-image", image)
        api = cleanup.enter_context(contextlib.closing(Api(kubeconfig)))
        cluster = ClusterView(api, _NAMESPACE, kubeconfig, tools.install(*tools.KUBERNETES))
        gpus = {"capacity": {GPU: "8"}, "allocatable": {GPU: "8"}}
        for node in cluster.names("node", "!node-role.kubernetes.io/control-plane"):
            cluster.patch("node", node, {"status": gpus}, subresource="status")
        repository, _, tag = image.rpartition(":")
        Release(cluster).install(
            f"--set-string=image.repository={repository},image.tag={tag}",
            "--wait",
            "--timeout=110s",
        )
        eventually(lambda: {"root", "default"} <= cluster.names("queue"))
        yield cluster
