"""What e2e tests import. The fixtures are in conftest.py; see docs/development/testing.md."""

from tests.e2e.harness.cluster import Cluster
from tests.e2e.harness.operator import Operator
from tests.e2e.harness.waiting import consistently, eventually
from volcano_py.kube.client import ApiError
from volcano_py.sandbox.kubelet.script import EXIT_CODE, RUN_SECONDS, START_SECONDS, STOP_SECONDS
from volcano_py.sandbox.manifests import GPU, KUBE_SCHEDULER, gang, node, pod, pod_group

__all__ = [
    "EXIT_CODE",
    "GPU",
    "KUBE_SCHEDULER",
    "RUN_SECONDS",
    "START_SECONDS",
    "STOP_SECONDS",
    "ApiError",
    "Cluster",
    "Operator",
    "consistently",
    "eventually",
    "gang",
    "node",
    "pod",
    "pod_group",
]
