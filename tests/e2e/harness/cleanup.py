"""Removes what a test left, without waiting for Kubernetes' slow namespace controller."""

import contextlib
import uuid

from tests.e2e.harness.waiting import eventually
from volcano_py.kube.client import ApiError

_ADMISSION = "admissionregistration.k8s.io"
# The API server's own, which come and go by themselves.
_UNTOUCHED = {"apiservices", "flowschemas", "prioritylevelconfigurations", "ipaddresses"}
# With our own kinds, the namespaced ones that a scheduler could notice from another namespace.
_NOTICED = {
    *("pods", "jobs", "deployments", "replicasets", "statefulsets", "daemonsets"),
    *("persistentvolumeclaims", "resourceclaims", "poddisruptionbudgets", "csistoragecapacities"),
    "leases",
}


class Cleanup:
    """Notes what exists when it is made, so that wider fixtures keep their objects."""

    def __init__(self, api, kinds):
        self._api = api
        self._kinds = [
            kind
            for kind in kinds
            if kind.plural not in _UNTOUCHED
            and (not kind.namespaced or kind.plural in _NOTICED or "volcano" in kind.group)
        ]
        self._before = {metadata["uid"] for _, metadata in self._objects()}
        self._removed_policies = False

    def run(self):
        eventually(self._sweep, [])
        if self._removed_policies:
            self._wait_until_policies_are_reloaded()

    def _wait_until_policies_are_reloaded(self):
        """The API server enforces a deleted policy for up to a second more, and gives no sign.

        It reloads all policies together, so once a new one is in force, the old ones are not.
        """
        name = f"canary-{uuid.uuid4().hex}"
        typed = {"apiVersion": f"{_ADMISSION}/v1", "metadata": {"name": name}}
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
        rule |= {"resources": ["configmaps"], "resourceNames": [name]}
        policy = {"matchConstraints": {"resourceRules": [rule]}}
        policy["validations"] = [{"expression": "false"}]
        binding = {"policyName": name, "validationActions": ["Deny"]}
        self._api.create(typed | {"kind": "ValidatingAdmissionPolicy", "spec": policy})
        self._api.create(typed | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding})
        canary = {"apiVersion": "v1", "kind": "ConfigMap"}
        canary["metadata"] = {"namespace": "default", "name": name}

        def is_refused():
            try:
                self._api.create(canary, dryRun="All")
            except ApiError as error:
                return name in str(error)

        eventually(is_refused)
        eventually(self._sweep, [])

    def _objects(self):
        listings = self._api.each(self._api.client.items, self._kinds)
        return [
            (kind, item["metadata"])
            for kind, items in zip(self._kinds, listings, strict=True)
            for item in items
        ]

    def _sweep(self):
        """Give the names of what was still there."""
        left = [
            (kind, metadata)
            for kind, metadata in self._objects()
            if metadata["uid"] not in self._before
            and metadata.get("namespace") != "kube-system"
            and not (kind.name == "Namespace" and "deletionTimestamp" in metadata)
        ]
        # Webhooks could refuse a deletion, and a terminating namespace takes no replacements.
        first = [
            (kind, metadata)
            for kind, metadata in left
            if kind.name == "Namespace" or kind.group == _ADMISSION
        ]
        self._removed_policies |= any("AdmissionPolicy" in kind.name for kind, _ in first)
        self._api.each(self._remove, first)
        self._api.each(self._remove, [entry for entry in left if entry not in first])
        return [f"{kind}/{metadata['name']}" for kind, metadata in left]

    async def _remove(self, entry):
        kind, metadata = entry
        path = kind.path(metadata.get("namespace", ""), metadata["name"])
        client = self._api.client
        with contextlib.suppress(ApiError):  # The next sweep tries again.
            await client.delete(path, gracePeriodSeconds=0, propagationPolicy="Background")
            if metadata.get("finalizers") and kind.name != "CustomResourceDefinition":
                await client.patch(path, {"metadata": {"finalizers": None}})
