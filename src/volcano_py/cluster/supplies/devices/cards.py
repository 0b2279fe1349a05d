"""The cards that HAMi's device plugin registers, as devices that the allocator can share out."""

from dataclasses import dataclass

from volcano_py.api import vgpu
from volcano_py.api.quantity import Resources
from volcano_py.cluster.supplies.devices.demand import ShareAsk
from volcano_py.cluster.supplies.devices.device import (
    SHARES,
    WHOLE,
    Device,
    DeviceId,
    DeviceTraits,
    Dimension,
)

DRIVER = "vgpu.volcano.sh"


@dataclass(frozen=True, eq=False, slots=True)
class Card(DeviceTraits):
    """No DeviceClass selects one. Its amounts are in HAMi's units, and not in thousandths."""

    registered: vgpu.RegisteredCard

    def share_for(self, ask: ShareAsk) -> Resources | None:
        """What the ask takes of this card. None if the card cannot serve it."""
        card, memory = self.registered, ask.request.memory_on(self.registered)
        if card.healthy and card.slots and memory <= card.memory and ask.cards.allows(card):
            return amounts_of(memory, ask.request.cores, ask.apart)
        return None

    def room_for(self, used: Resources, grant: Resources) -> int:
        marks = grant.keys() - self.capacity.keys()
        # A container that names no cores has no limit on them, and would slow those that did.
        if used.get(vgpu.CORES, 0) >= vgpu.ALL_CORES or not marks.isdisjoint(used):
            return 0
        room = DeviceTraits.room_for(self, used, grant)
        return min(room, 1) if marks else room


def card_device(node: str, card: vgpu.RegisteredCard) -> Device:
    sizes = {SHARES: card.slots, vgpu.MEMORY: card.memory, vgpu.CORES: vgpu.ALL_CORES}
    capacity = {name: Dimension(size, size) for name, size in sizes.items()}
    return Device(
        DeviceId(DRIVER, node, card.uuid),
        Card(DRIVER, {}, capacity, shareable=True, registered=card),
        node,
        reach=None,
        binds_to_node=False,
        unsupported="HAMi's dynamic MIG" if card.mode == vgpu.MIG_MODE else "",
        taints=(),
    )


def amounts_of(memory: int, cores: int, apart: tuple[str, ...]) -> Resources:
    """What a share takes of its card. With all the cores, it has the card to itself."""
    slot = WHOLE if cores >= vgpu.ALL_CORES else SHARES
    return {slot: 1, vgpu.MEMORY: memory, vgpu.CORES: cores} | dict.fromkeys(apart, 1)


def cost_of_share(grant: Resources) -> Resources:
    return {name: grant[name] for name in (vgpu.MEMORY, vgpu.CORES) if grant[name]}
