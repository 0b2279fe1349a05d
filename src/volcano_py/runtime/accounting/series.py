"""The Prometheus counters of usage."""

from collections.abc import Mapping

from volcano_py import metrics
from volcano_py.accounting.usage import Account, Hours
from volcano_py.cluster.cache import Cluster
from volcano_py.runtime.accounting.charges import AGENT_QUEUE

_COUNTERS = (
    metrics.ACCELERATOR_SECONDS,
    metrics.BORROWED_SECONDS,
    metrics.LOST_SECONDS,
    metrics.CPU_SECONDS,
)
"""In the order of `Hours`."""


class UsageSeries:
    """They count what this process has billed. A series goes when its queue or namespace does."""

    def __init__(self) -> None:
        self._labels: set[tuple[str, str, str]] = set()

    def add(self, bill: Mapping[Account, Hours]) -> None:
        for account, hours in bill.items():
            self._labels.add(labels := (account.queue, account.namespace, account.model))
            for counter, amount in zip(_COUNTERS, hours, strict=True):
                counter.labels(*labels).inc(3600 * amount)

    def drop_deleted(self, cluster: Cluster) -> None:
        for labels in list(self._labels):
            queue, namespace, _ = labels
            exists = queue == AGENT_QUEUE or queue in cluster.queues.by_name
            if not exists or namespace not in cluster.namespaces:
                self._labels.remove(labels)
                for counter in _COUNTERS:
                    counter.remove(*labels)
