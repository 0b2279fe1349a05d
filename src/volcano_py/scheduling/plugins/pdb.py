from collections.abc import Collection

from volcano_py.cluster.pod import Pod
from volcano_py.cluster.relations import PodQuery
from volcano_py.scheduling.hooks import Arguments, Plugin


class DisruptionBudgets(Plugin[Arguments]):
    """No plan evicts more than a PodDisruptionBudget allows."""

    name = "pdb"

    def may_disrupt(self, pods: Collection[Pod], earlier: Collection[Pod]) -> bool:
        census, namespace = self.cluster.census, next((pod.namespace for pod in pods), "")
        for budget in self.cluster.budgets.get(namespace, {}).values():
            if budget.spec.selector is None:
                continue
            selector, status = budget.spec.selector.compile(), budget.status
            query = PodQuery(selector, frozenset([namespace]), with_terminating=False)
            covered = (query,)
            if not (more := sum(census.picks(covered, pod) for pod in pods)):
                continue
            if status.observed_generation < budget.metadata.generation:
                return False
            # The status lags behind our own evictions, which show only as pods that are gone.
            gone = status.current_healthy - int(census.picked(covered).sum())
            planned = sum(census.picks(covered, pod) for pod in earlier)
            # Pods that are not ready make up the count, so evictions in flight count too.
            planned += sum(
                pod.evicted and census.picks((query._replace(with_terminating=True),), pod)
                for pod in self.cluster.leaving.values()
            )
            if more + max(gone, planned) > status.disruptions_allowed:
                return False
        return True
