"""The plugin `pdb`."""

from collections.abc import Collection

from volcano_py.cluster.pods.affinity import PodQuery
from volcano_py.cluster.pods.pod import Pod
from volcano_py.scheduling.framework.arguments import Arguments
from volcano_py.scheduling.framework.base import Plugin


class DisruptionBudgets(Plugin[Arguments]):
    """No plan evicts more than a PodDisruptionBudget allows."""

    name = "pdb"

    def may_disrupt(self, pods: Collection[Pod], earlier: Collection[Pod]) -> bool:
        affinity_index = self.cluster.affinity_index
        namespace = next((pod.namespace for pod in pods), "")
        for budget in self.cluster.disruption_budgets.get(namespace, {}).values():
            if budget.spec.selector is None:
                continue
            selector, status = budget.spec.selector.compile(), budget.status
            query = PodQuery(selector, frozenset([namespace]), with_terminating=False)
            covered = (query,)
            if not (more := sum(affinity_index.picks(covered, pod) for pod in pods)):
                continue
            if status.observed_generation < budget.metadata.generation:
                return False
            # The status lags behind our own evictions, which show only as pods that are gone.
            gone = status.current_healthy - int(affinity_index.picked(covered).sum())
            planned = sum(affinity_index.picks(covered, pod) for pod in earlier)
            # Pods that are not ready make up the count, so evictions in flight count too.
            planned += sum(
                pod.evicted and affinity_index.picks((query._replace(with_terminating=True),), pod)
                for pod in self.cluster.leaving.values()
            )
            if more + max(gone, planned) > status.disruptions_allowed:
                return False
        return True
