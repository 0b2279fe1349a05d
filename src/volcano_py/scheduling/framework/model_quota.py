"""Keeps pods to the accelerator models for which their queue has quota."""

from collections.abc import Callable, Iterable

import numpy as np

from volcano_py.api.quantity import Resources, accelerators
from volcano_py.cluster.arrays import DESERVED_MODEL_POINTS, Mask, Scores
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.refusal import Refusal
from volcano_py.scheduling.framework.hooks import QueueShares, Verdicts


class ModelQuota:
    """Applies quotas such as `accelerator/H100`, whichever plugins are listed."""

    def __init__(self, cluster: Cluster, shares: QueueShares | None) -> None:
        self._cluster = cluster
        self._models = cluster.models
        self._shares = shares

    def filter_by_neighbours(self, pod: Pod) -> Verdicts:
        if not self._models.masks or not (gang := self._charged_gang(pod)):
            return ()
        count, policy, verdicts = accelerators(pod.shape.request), self._cluster.policy, []
        for model, nodes in self._models.masks.items():
            request = {model: count}
            over = gang.queue.over_capability(request)
            over = over or policy.over_quota(gang, request, borrowing=True)
            # Even a verdict that bars nothing has the gang's next pod asked about anew.
            verdicts.append((f"beyond the queue's quota of {model}", ~(nodes & bool(over))))
        return verdicts

    def score_by_neighbours(self, pod: Pod, scores: Scores) -> Scores | None:
        """A pod goes where it is within its queue's share, so that it cannot be reclaimed."""
        if not (self._models.masks and self._shares and (gang := self._charged_gang(pod))):
            return None
        count, extra = accelerators(pod.shape.request), np.zeros(len(scores))
        for model, nodes in self._models.masks.items():
            for queue in gang.queue.lineage:
                if model in (deserved := self._shares.deserved(queue)):
                    within = queue.allocated.get(model, 0) + count <= deserved[model]
                    extra[nodes] = DESERVED_MODEL_POINTS if within else -DESERVED_MODEL_POINTS
                    break
        return extra

    def refusal(
        self, count: int, usable: Iterable[Mask], over_quota: Callable[[Resources], Refusal | None]
    ) -> Refusal | None:
        """A refusal for quota, if the usable nodes are all of models that the queue has used up.

        A refusal for a lack of nodes would have an autoscaler buy more in vain.
        """
        nodes = np.logical_or.reduce(list(usable))
        models = [model for model, mask in self._models.masks.items() if (mask & nodes).any()]
        for model in models:
            nodes = nodes & ~self._models.masks[model]
        refusals = [refusal for model in models if (refusal := over_quota({model: count}))]
        if nodes.any() or not refusals or len(refusals) < len(models):
            return None
        if sum(max(refusal.available, 0) for refusal in refusals) >= count:
            return None
        return max(refusals, key=lambda refusal: (refusal.eviction_helps, refusal.available))

    def _charged_gang(self, pod: Pod) -> Gang | None:
        return self._cluster.gangs.of(pod) if accelerators(pod.shape.request) else None
