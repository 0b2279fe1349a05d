"""`volcano-py run`, as tests drive it."""

import base64
import os
import re
import signal
import textwrap
import uuid

from prometheus_client.parser import text_string_to_metric_families

from tests.e2e.harness import forking
from tests.e2e.harness.waiting import eventually
from volcano_py.kube.client import ApiError
from volcano_py.sandbox.operator_process import OperatorProcess
from volcano_py.sandbox.process import LOOPBACK, free_port


class Operator(OperatorProcess):
    """Also has `start`, `stop` (SIGTERM), `kill`, `restart`, `wait`, `log` and `get("/readyz")`."""

    def __init__(
        self,
        cluster,
        token,
        *flags,
        config=None,
        roles=None,
        webhook=(),
        proxy=None,
        namespace=None,
    ):
        sandbox = cluster.sandbox
        name = uuid.uuid4().hex[:8]
        self._cluster = cluster
        self._webhook_kinds = [cluster.api.kind(kind) for kind in webhook]
        self._webhook_port = free_port()
        self.config_file = sandbox.folder / f"{name}.conf"
        flags = list(flags)
        if config is not None:
            self.configure(config)
            flags.append(f"--scheduler-conf={self.config_file}")
        if webhook:
            roles = roles or "batch,controllers"
            roles += "" if "webhook" in roles else ",webhook"
        if roles:
            flags.append(f"--roles={roles}")
        if roles and "webhook" in roles:
            flags.append(f"--webhook-address={LOOPBACK}:{self._webhook_port}")
            flags.append(f"--webhook-cert-dir={sandbox.certificate.parent}")
        kubeconfig = sandbox.write_kubeconfig(
            f"{name}.kubeconfig",
            token,
            port=proxy and proxy.port,
            namespace=namespace or cluster.namespace,
        )
        super().__init__(sandbox, *flags, kubeconfig=kubeconfig)

    def configure(self, text):
        """Replace the scheduler config in one step, as a ConfigMap update does."""
        draft = self.config_file.with_suffix(".draft")
        draft.write_text(textwrap.dedent(text))
        draft.replace(self.config_file)

    def wait_for_standard_queues(self):
        """Return once its controllers have made them, and its watch has shown them."""

        def counted():
            queues = (self._cluster.get("queue", name) for name in ("root", "default"))
            return all("running" in queue["status"] for queue in queues)

        eventually(counted)

    def freeze(self):
        self.send(signal.SIGSTOP)

    def thaw(self):
        self.send(signal.SIGCONT)

    def metric(self, name, **labels):
        """Give the sum of the samples that have these labels, or None if there is none."""
        status, text = self.get("/metrics")
        assert status == 200, text
        values = [
            sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def refusals(self):
        """Give what the log says that RBAC forbade."""
        return sorted(set(re.findall(r'cannot \w+ resource \\?"[^ ]+', self.log)))

    def register_webhook(self):
        """Return once the API server sends writes of the chosen kinds to this process."""
        hooks = [
            self._hook(f"{kind.plural}.volcano.sh", kind, f"/{kind.plural}")
            for kind in self._webhook_kinds
        ]
        # The API server gives no sign of having loaded a configuration, but it loads it whole.
        # So we add a hook that can only fail, and wait for it to refuse a ConfigMap.
        label = {"webhook-canary": self.name}
        canary = self._hook("canary.volcano.sh", self._cluster.api.kind("configmap"), "/canary")
        self._cluster.create(
            {
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": "ValidatingWebhookConfiguration",
                "metadata": {"name": self.name},
                "webhooks": [*hooks, canary | {"objectSelector": {"matchLabels": label}}],
            }
        )
        eventually(self._webhook_registered)

    def unregister_webhook(self):
        if self._cluster.find("validatingwebhookconfiguration", self.name):
            self._cluster.delete("validatingwebhookconfiguration", self.name)
            eventually(self._webhook_registered, False)

    def _spawn(self):
        program, arguments = self.command[:3], self.command[3:]
        if program != forking.PROGRAM or self.environment:  # Other code, or other imports.
            return super()._spawn()
        return forking.Fork(arguments, os.environ, stdout=self.log_file, stderr=self.log_file)

    def _webhook_registered(self):
        labels = {"webhook-canary": self.name}
        metadata = {"name": "canary", "namespace": "default", "labels": labels}
        try:
            self._cluster.create(
                {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}, dryRun="All"
            )
        except ApiError as error:
            return "canary.volcano.sh" in str(error)
        return False

    def _hook(self, name, kind, path):
        authority = self._cluster.sandbox.certificate.read_bytes()
        return {
            "name": name,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Fail",
            "clientConfig": {
                "url": f"https://{LOOPBACK}:{self._webhook_port}{path}",
                "caBundle": base64.b64encode(authority).decode(),
            },
            "rules": [
                {
                    "apiGroups": [kind.group],
                    "apiVersions": [kind.version],
                    "resources": [kind.plural],
                    "operations": ["CREATE", "UPDATE", "DELETE"],
                }
            ],
        }
