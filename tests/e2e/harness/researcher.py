"""A user with the chart's roles and a real token, who runs the command line."""

from tests.e2e.harness.waiting import eventually
from tests.unit.support.explaining import cli

RBAC = "rbac.authorization.k8s.io"


class Researcher:
    """Has the chart's `view` and `edit` in one namespace, and what Kubernetes' `edit` adds."""

    def __init__(self, cluster, chart, namespace=None):
        self._cluster, self._chart = cluster, chart
        self.namespace = namespace or cluster.namespace
        token = cluster.sandbox.service_account_token(self.namespace, "default")
        self.kubeconfig = cluster.sandbox.write_kubeconfig(
            f"researcher-{self.namespace}", token, namespace=self.namespace
        )
        self.grant("view")
        self.grant("edit")
        self._bind("system:aggregate-to-view", self.namespace)
        self._bind("system:aggregate-to-edit", self.namespace)

    def grant(self, role, *, everywhere=False):
        (made,) = (
            made
            for (kind, name), made in self._chart.items()
            if kind == "ClusterRole" and name.endswith(f"-{role}")
        )
        name = f"{self.namespace}-{role}"
        self._cluster.create(made | {"metadata": {"name": name}})
        self._bind(name, "" if everywhere else self.namespace)

    def run(self, *arguments):
        """The connection goes first, since all that follows `--` is a job's command."""
        depth = 2 if arguments[0] in ("job", "queue") else 1
        return cli(*arguments[:depth], "--kubeconfig", self.kubeconfig, *arguments[depth:])

    def says(self, *arguments):
        result = self.run(*arguments)
        assert result.exit_code == 0, result.output
        return result.stdout

    def is_refused(self, *arguments):
        result = self.run(*arguments)
        assert result.exit_code == 1 and result.stderr.startswith("Error: "), result.output
        return result.stderr

    def _bind(self, role, namespace):
        binding = {
            "apiVersion": f"{RBAC}/v1",
            "kind": "RoleBinding" if namespace else "ClusterRoleBinding",
            "metadata": {"generateName": "researcher-", "namespace": namespace},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
            "subjects": [
                {"kind": "ServiceAccount", "namespace": self.namespace, "name": "default"}
            ],
        }
        self._cluster.create(binding)
        rule = self._cluster.get("clusterrole", role)["rules"][-1]
        asked = {"group": rule["apiGroups"][0], "verb": rule["verbs"][0], "namespace": namespace}
        review = {
            "user": f"system:serviceaccount:{self.namespace}:default",
            "resourceAttributes": asked | {"resource": rule["resources"][0]},
        }
        path, api = "/apis/authorization.k8s.io/v1/subjectaccessreviews", self._cluster.api
        eventually(lambda: api.request("POST", path, {"spec": review})["status"]["allowed"])


def table(text):
    """The rows of a printed table, by their first cell."""
    header, *rows = map(str.split, text.splitlines())
    return {row[0]: dict(zip(header, row, strict=False)) for row in rows if row}
