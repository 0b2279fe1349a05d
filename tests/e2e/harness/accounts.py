"""The chart's RBAC on the shared sandbox, so that a permission it lacks fails a test."""

import contextlib

from tests.e2e.harness.chart import EVERY_COMPONENT, NAMESPACE, RELEASE, render
from volcano_py.kube.client import ApiError

HOW_TO_GRANT = "grant this in charts/volcano-py/templates/*-rbac.yaml"

COMPONENTS = {
    "batch": "scheduler",
    "agent": "agent",
    "sharding": "sharding",
    "controllers": "controllers",
    "webhook": "controllers",
}
_BOTH = "both"


class Accounts:
    """The chart's accounts, and one with the rights of all for a process with several roles."""

    def __init__(self, sandbox):
        self._api = sandbox.api
        sandbox.add_namespace(NAMESPACE)
        self._objects = list(render(*EVERY_COMPONENT).values())
        for binding in self._of_kinds("ClusterRoleBinding", "RoleBinding"):
            binding["subjects"].append(binding["subjects"][0] | {"name": f"{RELEASE}-{_BOTH}"})
        metadata = {"namespace": NAMESPACE, "name": f"{RELEASE}-{_BOTH}"}
        self._objects.append({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
        self._api.create_all(self._of_kinds("ServiceAccount", "ClusterRole", "ClusterRoleBinding"))
        self._tokens = {
            name: sandbox.service_account_token(NAMESPACE, f"{RELEASE}-{name}")
            for name in (*COMPONENTS.values(), _BOTH)
        }

    def token(self, roles=None, webhook=False):
        """`roles` is the value of --roles, or None for the default."""
        names = [*(roles or "batch,controllers").split(","), *["webhook"] * webhook]
        components = {COMPONENTS[name] for name in names}
        return self._tokens[components.pop() if len(components) == 1 else _BOTH]

    def allow_leases(self, namespace):
        """Grant here what the chart grants in the release's namespace."""
        for item in self._of_kinds("Role", "RoleBinding"):
            metadata = item["metadata"] | {"namespace": namespace}
            with contextlib.suppress(ApiError):  # Granted for an earlier replica.
                self._api.create(item | {"metadata": metadata})

    def _of_kinds(self, *kinds):
        return [item for item in self._objects if item["kind"] in kinds]
