"""The plugin `conformance`."""

import math

from volcano_py.plugin import Arguments, Gang, Plugin, Pod

_CRITICAL = ("system-cluster-critical", "system-node-critical")


class Conformance(Plugin[Arguments]):
    """The cluster's own pods are never evicted."""

    name = "conformance"

    def protected_until(self, gang: Gang, pod: Pod) -> float:
        critical = pod.priority_class_name in _CRITICAL or pod.namespace == "kube-system"
        return math.inf if critical else -math.inf
