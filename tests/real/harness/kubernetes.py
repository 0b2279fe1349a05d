"""Kubernetes' own programs, set up and started on nodes that are made of namespaces."""

import json
import secrets
import subprocess
from pathlib import Path

from tests.real.harness.images import PAUSE
from volcano_py.sandbox import tools
from volcano_py.sandbox.certificates import write_certificate, write_key

CNI_PLUGINS = Path("/usr/lib/cni")
SERVICE_NETWORK = "10.96.0.0/16"

_CONTAINERD = """
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]  # It writes to /opt.
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true  # Lowering a score needs CAP_SYS_RESOURCE, which root may lack.
disable_apparmor = true  # Or it loads a profile into the machine's kernel.
disable_hugetlb_controller = true
cni = {{bin_dir = "{plugins}", conf_dir = "{networks}"}}
"""
_COREDNS = """
. {{
  kubernetes cluster.local in-addr.arpa {{
    kubeconfig {kubeconfig} e2e
  }}
}}
"""


class Kubernetes:
    """`head` is the node of the control plane, and `folder` holds the credentials."""

    def __init__(self, head, folder):
        self.programs = tools.install(*tools.KUBERNETES)
        self._coredns = tools.install("coredns=1.8.4") / "coredns"
        self._head = head
        self._folder = folder
        self._authority = folder / "apiserver.crt"  # The API server makes it as it starts.
        self._kubelet_client = write_certificate(folder)
        self._tokens = {}
        self.kubeconfig = self._add_user("admin", "system:masters")

    def start_control_plane(self, nodes):
        users = {
            name: self._add_user(f"system:{name}")
            for name in ("kube-controller-manager", "kube-scheduler", "kube-proxy")
        }
        self._proxy_user = users["kube-proxy"]
        self._node_users = {
            node.name: self._add_user(f"system:node:{node.name}", "system:nodes") for node in nodes
        }
        signing_key = self._folder / "service-accounts.key"
        write_key(signing_key)
        self._head.start(
            self.programs / "etcd",
            "--data-dir=/run/etcd",
            "--experimental-watch-progress-notify-interval=1s",
        )
        self._start_api_server(signing_key)
        alone = ("--leader-elect=false", "--secure-port=0")
        self._head.start(
            self.programs / "kube-controller-manager",
            *alone,
            f"--kubeconfig={users['kube-controller-manager']}",
            "--use-service-account-credentials",
            f"--service-account-private-key-file={signing_key}",
            f"--root-ca-file={self._authority}",
            "--flex-volume-plugin-dir=/var/lib/flex-volumes",
        )
        scheduler = self.programs / "kube-scheduler"
        self._head.start(scheduler, *alone, f"--kubeconfig={users['kube-scheduler']}")
        zones = self._head.write("Corefile", _COREDNS.format(kubeconfig=self.kubeconfig))
        self._head.start(self._coredns, f"-conf={zones}")

    def start_containerd(self, node):
        bridge = {
            "type": "bridge",
            "isDefaultGateway": True,
            "hairpinMode": True,
            "ipam": {"type": "host-local", "subnet": node.pod_network},
        }
        network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}
        networks = node.write("cni/pods.conflist", json.dumps(network)).parent
        config = _CONTAINERD.format(pause=PAUSE, plugins=CNI_PLUGINS, networks=networks)
        socket = Path(f"/proc/{node.pid}/root/run/containerd/containerd.sock")
        path = node.write("containerd.toml", config)
        node.start("containerd", f"--config={path}", ready=socket.exists)

    def start_kubelet(self, node):
        taint = {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}
        config = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"x509": {"clientCAFile": str(self._kubelet_client)}},
            "authorization": {"mode": "AlwaysAllow"},  # Only the API server has that certificate.
            "clusterDNS": [self._head.address],
            "clusterDomain": "cluster.local",
            "resolvConf": "",
            "registerWithTaints": [taint] if node is self._head else [],
            "syncFrequency": "5s",  # How soon a pod sees a changed ConfigMap or Secret.
            # These fit it to a machine that is not its own.
            "failCgroupV1": False,
            "failSwapOn": False,
            "protectKernelDefaults": True,
            "oomScoreAdj": 0,
            "maxOpenFiles": 1024,
            "volumePluginDir": "/var/lib/flex-volumes",
            # The disk is shared, and an image that is collected cannot be pulled again.
            "evictionHard": {"nodefs.available": "0%"},
            "imageGCHighThresholdPercent": 100,
        }
        node.start(
            self.programs / "kubelet",
            f"--config={node.write('kubelet.json', json.dumps(config))}",
            f"--kubeconfig={self._node_users[node.name]}",
            f"--node-ip={node.address}",
        )

    def start_proxy(self, node):
        node.start(
            self.programs / "kube-proxy",
            f"--kubeconfig={self._proxy_user}",
            "--oom-score-adj=0",
            "--iptables-localhost-nodeports=false",
            # Zero leaves the machine's connection tracking as it is.
            "--conntrack-max-per-core=0",
            "--conntrack-tcp-timeout-established=0",
            "--conntrack-tcp-timeout-close-wait=0",
        )

    def _start_api_server(self, signing_key):
        tokens = self._head.write("tokens.csv", "".join(self._tokens.values()))
        self._head.start(
            self.programs / "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--advertise-address={self._head.address}",
            f"--service-cluster-ip-range={SERVICE_NETWORK}",
            f"--cert-dir={self._folder}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=Node,RBAC",
            "--enable-admission-plugins=NodeRestriction",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={signing_key}",
            f"--service-account-signing-key-file={signing_key}",
            f"--kubelet-client-certificate={self._kubelet_client}",
            f"--kubelet-client-key={self._kubelet_client.with_suffix('.key')}",
            "--kubelet-preferred-address-types=InternalIP",
            ready=self._is_ready,
        )

    def _is_ready(self):
        kubectl = (self.programs / "kubectl", f"--kubeconfig={self.kubeconfig}")
        with self._head.network():
            done = subprocess.run([*kubectl, "get", "--raw=/readyz"], capture_output=True)
        return done.returncode == 0

    def _add_user(self, name, group="system:authenticated"):
        """Give the kubeconfig of a user whom the API server will know when it starts."""
        token = secrets.token_hex(16)
        self._tokens[name] = f"{token},{name},{name},{group}\n"
        cluster = {
            "server": f"https://{self._head.address}:6443",
            "certificate-authority": str(self._authority),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "e2e", "cluster": cluster}],
            "users": [{"name": "e2e", "user": {"token": token}}],
            "contexts": [{"name": "e2e", "context": {"cluster": "e2e", "user": "e2e"}}],
            "current-context": "e2e",
        }
        path = self._folder / f"{name.replace(':', '-')}.kubeconfig"
        path.touch(mode=0o600)
        path.write_text(json.dumps(config))
        return path
