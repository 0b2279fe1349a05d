"""The plugin `deviceshare`."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from volcano_py.api import vgpu
from volcano_py.cluster.arrays import Counts, Rows, Scores
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.policy_view import CardPolicy
from volcano_py.cluster.supplies.devices.allocator import Pick
from volcano_py.scheduling.framework.arguments import Arguments, Number, ignored
from volcano_py.scheduling.framework.base import Plugin

_NO_CONFIG_MAP = "HAMi's ConfigMap is not read, so its resources must keep their usual names"


class DeviceShareArguments(Arguments):
    policy: Literal["binpack", "spread", ""] = Field(
        "binpack",
        alias="deviceshare.SchedulePolicy",
        description="Whether a pod takes the fullest cards that fit it, or the emptiest.",
    )
    weight: Number = Field(
        0,
        alias="deviceshare.ScheduleWeight",
        description="The weight of that policy in choosing a node. With 0, it only picks cards.",
    )
    exclusive: list[Annotated[dict[str, str], Field(min_length=1)]] = Field(
        [],
        alias="deviceshare.GPUExclusiveRules",
        description="Sets of labels. No two pods that have all of one set share a card.",
    )
    enabled: bool = ignored(True, "deviceshare.VGPUEnable", "vGPU pods always get their cards")
    node_lock: bool = ignored(
        False, "deviceshare.NodeLockEnable", "a node's vGPU pods are always bound one at a time"
    )
    config_map: str = ignored("", "deviceshare.KnownGeometriesCMName", _NO_CONFIG_MAP)
    namespace: str = ignored("", "deviceshare.KnownGeometriesCMNamespace", _NO_CONFIG_MAP)


class DeviceShare(Plugin[DeviceShareArguments]):
    """Packs or spreads the pods that share HAMi's cards, and keeps chosen pods apart."""

    name = "deviceshare"
    arguments_model = DeviceShareArguments
    replaceable = True

    def card_policy(self) -> CardPolicy:
        return CardPolicy(self.arguments.policy == "spread", tuple(self.arguments.exclusive))

    def score_room(self, shape: Shape, rows: Rows, before: Counts, after: Counts) -> Scores:
        demand, reach = shape.devices, self.cluster.devices.reach
        if not (self.arguments.weight and demand and demand.of_cards):
            return np.zeros(len(rows))
        picks = reach.stock(demand.variants[0]).picks
        merits = [sum(map(self._merit, picks[site] or ())) for site in reach.site_of[rows].tolist()]
        return 100 * self.arguments.weight * np.array(merits, np.float64)

    def _merit(self, pick: Pick) -> float:
        """From 0 to 1, for one card that the pod would get."""
        used = self.cluster.devices.reach.usage.get(pick.device.id, {})
        if self.arguments.policy == "spread":
            return float(not used)
        return used.get(vgpu.MEMORY, 0) / (pick.device.traits.capacity[vgpu.MEMORY].size or 1)
