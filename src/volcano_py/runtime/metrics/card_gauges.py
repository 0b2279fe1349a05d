"""The gauges of each of HAMi's cards, under the names and labels that Volcano gives them."""

from collections import defaultdict
from typing import NamedTuple

from volcano_py import metrics
from volcano_py.api import vgpu
from volcano_py.cluster.cache import Cluster

_GAUGES = (
    metrics.CARD_MEMORY,
    metrics.CARD_SHARES,
    metrics.CARD_ALLOCATED_MEMORY,
    metrics.CARD_ALLOCATED_CORES,
)


class _Reading(NamedTuple):
    """A value for each of `_GAUGES`."""

    memory: int
    shares: int
    allocated_memory: int
    allocated_cores: int


class CardGauges:
    """Sets only the series that have changed, since a cluster can have thousands of cards."""

    def __init__(self) -> None:
        self._shown: dict[tuple[str, str], _Reading] = {}

    def update(self, cluster: Cluster) -> None:
        before, self._shown = self._shown, _readings(cluster)
        for labels in before.keys() - self._shown.keys():
            for gauge in _GAUGES:
                gauge.remove(*labels)
        for labels, reading in self._shown.items() - before.items():
            for gauge, value in zip(_GAUGES, reading, strict=True):
                gauge.labels(*labels).set(value)


def _readings(cluster: Cluster) -> dict[tuple[str, str], _Reading]:
    """By a card's UUID and node. Room that is only held for a gang does not count."""
    on_card = defaultdict(list)
    for grants in cluster.vgpus.counted.values():
        for device, grant in grants:
            on_card[device.name, device.pool].append(grant)
    readings = {}
    for node, cards in cluster.devices.reach.inventory.cards.items():
        for card in cards:
            shares = on_card[card.uuid, node]
            memory = sum(share[vgpu.MEMORY] for share in shares)
            cores = sum(share[vgpu.CORES] for share in shares)
            readings[card.uuid, node] = _Reading(card.memory, len(shares), memory, cores)
    return readings
