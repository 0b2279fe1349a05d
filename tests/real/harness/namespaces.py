"""The provider for machines with no container engine: each node is a set of Linux namespaces.

No link leads from the nodes to the machine's network. The tests reach the API server by joining
the network namespace of the control plane's node.
"""

import contextlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.real.harness import cgroups
from tests.real.harness.images import Buildah
from tests.real.harness.kubernetes import CNI_PLUGINS, SERVICE_NETWORK, Kubernetes
from tests.real.harness.node import PATH, Node

# Each program that is needed, and the Debian package that has it.
_PACKAGES = {
    "buildah": "buildah",
    "conntrack": "conntrack",
    "containerd": "containerd",
    "debootstrap": "debootstrap",
    "ip": "iproute2",
    "iptables": "iptables",
    "nsenter": "util-linux",
    "runc": "runc",
    "unshare": "util-linux",
    str(CNI_PLUGINS / "bridge"): "containernetworking-plugins",
}
_BRIDGE_FILTER = Path("/proc/sys/net/bridge/bridge-nf-call-iptables")


class Namespaces:
    name = "namespaces"

    def __init__(self, image):
        self._image = image

    def missing(self):
        """Say what this machine lacks."""
        if sys.platform != "linux":
            return ["Linux"]
        lacks = []
        absent = {_PACKAGES[name] for name in _PACKAGES if not shutil.which(name, path=PATH)}
        if absent:
            lacks.append(f"programs: `apt-get install {' '.join(sorted(absent))}`")
        if not _BRIDGE_FILTER.exists():
            lacks.append("a kernel module: `modprobe br_netfilter`")
        if os.geteuid():
            return ["root", *lacks]
        trial = ("unshare", "--mount", "--net", "--pid", "--cgroup", "--fork", "true")
        if "util-linux" not in absent and subprocess.run(trial, capture_output=True).returncode:
            lacks.append("the right to make namespaces (CAP_SYS_ADMIN)")
        return lacks + cgroups.missing(cgroups.hierarchies())

    def build(self, cache):
        self._archives = Buildah(cache / "images").archives(self._image)

    @contextlib.contextmanager
    def cluster(self, state, logs):
        """Run a control plane and two workers that have the images. Gives the kubeconfig."""
        trees = cgroups.hierarchies()
        names = ("control-plane", "worker-1", "worker-2")
        nodes = [Node(name, number, state, logs, trees) for number, name in enumerate(names, 1)]
        self._head, *workers = nodes
        self._workers = {node.name: node for node in workers}
        kubernetes = Kubernetes(self._head, state)
        with contextlib.ExitStack() as stack:
            stack.enter_context(cgroups.room_for_nodes(trees))
            # Left after the nodes, so that a failed start does not wait for their imports.
            pool = stack.enter_context(ThreadPoolExecutor())
            for node in nodes:
                stack.enter_context(node)
                stack.callback(_save_pod_logs, node, logs)
            _connect(self._head, workers)
            for node in nodes:
                kubernetes.start_containerd(node)
            imports = pool.map(self._import_images, workers)
            kubernetes.start_control_plane(nodes)
            for node in nodes:
                kubernetes.start_kubelet(node)
                kubernetes.start_proxy(node)
            list(imports)
            for node in nodes:
                node.check()
            with self._head.network():
                yield kubernetes.kubeconfig

    def kill(self, name):
        """The link goes first, so that its peers hear nothing, as when the power fails."""
        self._head.ip(f"link set {name} down")
        self._workers[name].power_off()

    def _import_images(self, node):
        images = ("ctr", "--namespace=k8s.io", "images")
        for archive in self._archives.values():
            node.run(*images, "import", archive)


def _connect(head, workers):
    """Plug the workers into a switch on `head`, and route each node's pod network to it."""
    head.ip("link add switch type bridge", f"address add {head.address}/24 dev switch")
    head.ip("link set switch up", f"route add {SERVICE_NETWORK} dev switch")
    for node in workers:
        with head.network():  # From outside its PID namespace, where the worker's id means nothing.
            cable = f"link add {node.name} type veth peer name eth0 netns {node.pid}"
            subprocess.run([shutil.which("ip", path=PATH), *cable.split()], check=True)
        head.ip(f"link set {node.name} master switch up")
        node.ip(f"address add {node.address}/24 dev eth0", "link set eth0 up")
        node.ip(f"route add {SERVICE_NETWORK} dev eth0")
    for node in (head, *workers):
        node.ip("link set lo up")
        node.ip(*(f"route add {w.pod_network} via {w.address}" for w in workers if w is not node))
        # Services need iptables to see the pods' bridge. The switch must only pass packets on.
        filtered = int(node is not head)
        node.run("sh", "-c", f"echo {filtered} > {_BRIDGE_FILTER}")
        node.run("sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")


def _save_pod_logs(node, logs):
    if (pods := node.folder / "log" / "pods").exists():
        with contextlib.suppress(shutil.Error):  # The kubelet removes those of deleted pods.
            shutil.copytree(pods, logs / node.name / "pods")
