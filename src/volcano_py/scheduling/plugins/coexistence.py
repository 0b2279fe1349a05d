"""What other schedulers should be told about our gangs. Background tasks do the telling."""

from pydantic import Field

from volcano_py.api.selectors import matches
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod, State
from volcano_py.scheduling.framework.arguments import Arguments
from volcano_py.scheduling.framework.base import Plugin


class FenceArguments(Arguments):
    status_taint: bool | None = Field(
        None,
        alias="fence.statusTaint",
        description="Whether the taint has a key that Cluster Autoscaler does not copy to its "
        "template for new nodes. By default it has if the plugin autoscaling is listed.",
    )


class Fence(Plugin[FenceArguments]):
    """Has the nodes tainted whose room is held, since to other schedulers it looks free."""

    name = "fence"
    arguments_model = FenceArguments

    def wanted(self, standing: set[str]) -> set[str]:
        """A fence outlasts its hold until the binds that ended the hold have landed."""
        nodes = self.cluster.nodes.by_name
        return self.cluster.holds.nodes() | {
            name
            for name in standing & nodes.keys()
            if any(pod.state is State.BINDING for pod in nodes[name].pods.values())
        }


class GangBudget(Plugin[Arguments]):
    """Has running gangs covered by a PodDisruptionBudget, so that kube-scheduler spares them."""

    name = "gang-budget"

    def cover(self, gang: Gang) -> tuple[list[Pod], int]:
        """The pods to cover and how many of them must stay. No pods: it gets no budget."""
        spec = gang.spec
        pods = [pod for pod in gang.pods.values() if pod.state in (State.BOUND, State.RUNNING)]
        needed = spec.min_member - gang.counts[State.SUCCEEDED]
        if spec.min_member < 2 or needed < 1 or self._has_own_budget(gang, pods):
            return [], 0
        # A budget cannot tell which pods are surplus if that depends on their role or subgroup.
        uniform = len(spec.min_by_role) < 2 and not spec.subgroups
        return pods, needed if uniform else max(needed, len(pods))

    def _has_own_budget(self, gang: Gang, pods: list[Pod]) -> bool:
        """The API server refuses every eviction of a pod that two budgets select."""
        budgets = self.cluster.disruption_budgets.get(gang.namespace, {}).values()
        selectors = [b.spec.selector.compile() for b in budgets if b.spec.selector is not None]
        return any(matches(selector, pod.labels) for selector in selectors for pod in pods)
