"""HAMi's protocol for shared NVIDIA cards, which lives in annotations and limits.

Its device plugin lists each node's cards on the Node. The scheduler chooses shares of them, and
writes those on the pod. When the kubelet starts a container, the device plugin reads them there.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from volcano_py.api.node import NodeObject
from volcano_py.api.pod import Container
from volcano_py.api.quantity import parse_amount, parse_resources

NUMBER = "volcano.sh/vgpu-number"
MEMORY = "volcano.sh/vgpu-memory"
CORES = "volcano.sh/vgpu-cores"
MEMORY_PERCENTAGE = "volcano.sh/vgpu-memory-percentage"
"""No node offers this one: it only says how much memory to assign."""
ALL_CORES = 100

# On a node, from the device plugin.
REGISTER = "volcano.sh/node-vgpu-register"

# On a pod, from its author.
USE_TYPE = "nvidia.com/use-gputype"
AVOID_TYPE = "nvidia.com/nouse-gputype"
USE_UUID = "volcano.sh/vgpu-use-gpuuuid"
AVOID_UUID = "volcano.sh/vgpu-nouse-gpuuuid"
MODE = "volcano.sh/vgpu-mode"
GROUP_POLICY = "volcano.sh/vgpu-podgroup-policy"

# On a pod, from the scheduler.
ASSIGNED_NODE = "volcano.sh/vgpu-node"
ASSIGNED_TIME = "volcano.sh/vgpu-time"
ASSIGNED = "volcano.sh/vgpu-ids-new"
TO_ALLOCATE = "volcano.sh/devices-to-allocate"
"""The device plugin erases each container's shares here as it hands them out."""
BIND_PHASE = "volcano.sh/bind-phase"
BIND_TIME = "volcano.sh/bind-time"

MIG_MODE = "mig"
SOFTWARE_MODE = "hami-core"
_MAX_DIGITS = 19


class RegisteredCard(NamedTuple):
    uuid: str
    slots: int
    """How many containers may share it."""
    memory: int
    model: str
    healthy: bool
    mode: str


class CardFilter(NamedTuple):
    """Which cards a pod's annotations allow."""

    models: tuple[str, ...] = ()
    avoided_models: tuple[str, ...] = ()
    uuids: tuple[str, ...] = ()
    avoided_uuids: tuple[str, ...] = ()
    mode: str = ""

    @classmethod
    def of(cls, annotations: Mapping[str, str]) -> "CardFilter":
        lists = (_listed(annotations, key) for key in (USE_TYPE, AVOID_TYPE, USE_UUID, AVOID_UUID))
        models, avoided_models, uuids, avoided_uuids = lists
        return cls(models, avoided_models, uuids, avoided_uuids, annotations.get(MODE, ""))

    def allows(self, card: RegisteredCard) -> bool:
        model, uuid = card.model.upper(), card.uuid.upper()
        return (
            (not self.models or any(part in model for part in self.models))
            and not any(part in model for part in self.avoided_models)
            and (not self.uuids or uuid in self.uuids)
            and uuid not in self.avoided_uuids
            and self.mode in ("", card.mode)
        )


class CardRequest(NamedTuple):
    """What one container asks for. The amounts are of each card."""

    cards: int
    memory: int
    percentage: int
    """Of the card's memory, in place of `memory`."""
    cores: int
    served: bool
    """Whether the kubelet will ask the device plugin for it, which takes a `vgpu-number`."""

    @classmethod
    def of(cls, container: Container) -> "CardRequest | None":
        given = container.resources
        if given is None or not (NUMBER in given.limits or MEMORY in given.limits):
            return None
        limits = parse_resources(given.limits)
        memory, percentage = limits.get(MEMORY, 0), limits.get(MEMORY_PERCENTAGE, 0)
        if not (cards := limits.get(NUMBER, 1 if memory else 0)):
            return None
        if not (memory or percentage):
            percentage = 100
        return cls(cards, memory, percentage, limits.get(CORES, 0), NUMBER in limits)

    def memory_on(self, card: RegisteredCard) -> int:
        return card.memory * self.percentage // 100 if self.percentage else self.memory


class Share(NamedTuple):
    """What one container has of one card."""

    uuid: str
    memory: int
    cores: int


Shares: TypeAlias = tuple[tuple[Share, ...], ...]
"""For each of a pod's containers, in their order."""


def needs_device_plugin(container: Container) -> bool:
    request = CardRequest.of(container)
    return request is not None and request.served


def registered_cards(node: NodeObject) -> tuple[RegisteredCard, ...]:
    """Empty while the device plugin offers nothing. An entry that cannot be read is left out."""
    if not (text := node.metadata.annotations.get(REGISTER)):
        return ()
    offered = node.status.allocatable
    if not all(parse_amount(name, offered.get(name, 0)) for name in (NUMBER, MEMORY, CORES)):
        return ()
    cards = {}
    for entry in text.split(":"):
        match entry.split(","):
            case [uuid, slots, memory, model, healthy, *mode] if _are_counts(slots, memory):
                sharing = MIG_MODE if mode[:1] == [MIG_MODE] else SOFTWARE_MODE
                works = healthy.lower() == "true"
                cards[uuid] = RegisteredCard(uuid, int(slots), int(memory), model, works, sharing)
    return tuple(cards.values())


def format_shares(shares: Sequence[Sequence[Share]]) -> str:
    return ";".join(
        "".join(f"{share.uuid},NVIDIA,{share.memory},{share.cores}:" for share in container)
        for container in shares
    )


def parse_shares(text: str) -> Shares:
    """An entry that cannot be read is left out."""
    containers = []
    for container in text.split(";") if text else ():
        shares = []
        for entry in container.split(":"):
            match entry.split(","):
                case [uuid, _, memory, cores, *_] if _are_counts(memory, cores):
                    shares.append(Share(uuid, int(memory), int(cores)))
        containers.append(tuple(shares))
    return tuple(containers)


def assigned_time(annotations: Mapping[str, str]) -> int | None:
    text = annotations.get(ASSIGNED_TIME, "")
    return int(text) if _are_counts(text) else None


def _are_counts(*texts: str) -> bool:
    return all(text.isdecimal() and len(text) <= _MAX_DIGITS for text in texts)


def _listed(annotations: Mapping[str, str], key: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, annotations.get(key, "").upper().split(","))))
