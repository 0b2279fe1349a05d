"""The cache as the agent scheduler needs it: each of its pods is a gang of one, in no queue."""

from collections.abc import Collection

from volcano_py.api.builtin import NAMESPACE
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD, PodObject
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.pods.pod import NONE, Pod


class AgentCluster(Cluster):
    has_queues = False

    def __init__(self, scheduler_names: Collection[str], namespaces: Collection[str] = ()) -> None:
        """With `namespaces`, the pods of all others are refused."""
        super().__init__(scheduler_names)
        self._allowed = frozenset(namespaces)
        needed = {POD, NODE, NAMESPACE}.union(*(supply.handlers for supply in self.supplies))
        self.handlers = {kind: put for kind, put in self.handlers.items() if kind in needed}

    def record(self, seen: PodObject) -> Pod | None:
        pod = super().record(seen)
        if pod and (member := pod.member):
            unsupported = member.unsupported
            if self._allowed and pod.namespace not in self._allowed:
                unsupported = "this schedulerName outside the namespaces of --agent-namespace"
            elif not member.automatic:
                unsupported = "both a PodGroup and the agent scheduler's name"
            pod.member = member._replace(
                gang_key=f"{pod.namespace}/{pod.uid}",
                automatic=True,
                controller=None,
                annotations=NONE,
                unsupported=unsupported,
            )
        return pod
