from volcano_py.cluster.pods.pod import Pod
from volcano_py.scheduling.framework.hooks import Arguments, Plugin

_CRITICAL = ("system-cluster-critical", "system-node-critical")


class Conformance(Plugin[Arguments]):
    """The cluster's own pods are never evicted."""

    name = "conformance"

    def protects(self, pod: Pod) -> bool:
        critical = pod.member is not None and pod.member.class_name in _CRITICAL
        return critical or pod.namespace == "kube-system"
