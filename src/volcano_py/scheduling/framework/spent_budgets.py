"""What a spent budget means for new work. It holds whichever plugins are listed."""

from collections.abc import Callable, Iterable

import numpy as np

from volcano_py.api.quantity import is_accelerator, is_accelerator_driver
from volcano_py.cluster.arrays import Mask
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod, total_charge
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.queues.spent_budget import SpentBudget
from volcano_py.scheduling.framework.hooks import Verdicts


def awaited_budget(
    cluster: Cluster, gang: Gang, eligible: Callable[[Shape], Mask]
) -> SpentBudget | None:
    """The budget whose return the gang must wait for, since it has no other model to go to."""
    budgets = _holding_back(cluster, gang)
    if not budgets or not _wants_accelerators(gang):
        return None
    if general := [budget for budget in budgets if not budget.model]:
        return max(general, key=lambda budget: budget.until)
    shapes = {pod.shape for pod in gang.pending.values() if charged_for_accelerators([pod])}
    usable = _with_accelerators(cluster)
    if shapes:
        usable = usable & np.logical_or.reduce([eligible(shape) for shape in shapes])
    barring = [budget for budget in budgets if (nodes_under(cluster, budget) & usable).any()]
    for budget in barring:
        usable = usable & ~nodes_under(cluster, budget)
    return None if usable.any() else min(barring, key=lambda budget: budget.until, default=None)


def only_borrows(gang: Gang) -> SpentBudget | None:
    """The spent budget, if any, that makes the gang come last, and neither evict nor reserve."""
    for budget in gang.queue.spent:
        if not (budget.waits or gang.broken) and _wants_accelerators(gang):
            return budget
    return None


def nodes_under(cluster: Cluster, budget: SpentBudget) -> Mask:
    """The nodes whose accelerators count toward the budget."""
    if not budget.model:
        return np.ones(len(cluster.nodes), bool)
    models = cluster.nodes.domains(cluster.models.label)
    under: Mask = models.codes == models.values.get(budget.model, -1)
    if budget.model in cluster.nodes.resources:  # Nodes without the label go by their resource.
        offered = cluster.nodes.allocatable[cluster.nodes.resources[budget.model]] > 0
        under |= offered & (models.codes == len(models.values))
    return under


def charged_for_accelerators(pods: list[Pod]) -> bool:
    return _any_accelerator(total_charge(pods))


class SpentModels:
    """Keeps new pods off the models whose budget is spent. It filters nodes as a plugin does."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def filter_by_neighbours(self, pod: Pod) -> Verdicts:
        cluster = self._cluster
        if not cluster.queues.any_spent or not (gang := cluster.gangs.of(pod)):
            return ()
        return [
            (f"of a model on which {budget}", ~nodes_under(cluster, budget))
            for budget in _holding_back(cluster, gang)
            if budget.model and charged_for_accelerators([pod])
        ]


def _holding_back(cluster: Cluster, gang: Gang) -> list[SpentBudget]:
    """A running gang that replaces a lost member, or that we moved, is no new work."""
    budgets = [budget for budget in gang.queue.spent if budget.waits]
    if not budgets or (gang.met_minimum and gang.broken):
        return []
    return [] if gang.key in cluster.holds.for_moves else budgets


def _wants_accelerators(gang: Gang) -> bool:
    pods = list(gang.pending.values())
    return charged_for_accelerators(pods) if pods else _any_accelerator(gang.spec.min_resources)


def _any_accelerator(names: Iterable[str]) -> bool:
    return any(
        is_accelerator(name) or is_accelerator_driver(name.partition("deviceclass/")[2])
        for name in names
    )


def _with_accelerators(cluster: Cluster) -> Mask:
    nodes, claimable = cluster.nodes, cluster.devices.reach.inventory.local
    found: Mask = nodes.allocatable[nodes.accelerator_columns].sum(axis=0) > 0
    if claimable:
        found = found | np.array([node.name in claimable for node in nodes.rows], bool)
    return found
