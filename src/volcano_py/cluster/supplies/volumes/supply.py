"""Volumes as something that a pod needs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from volcano_py.api import storage
from volcano_py.api.kinds import Change
from volcano_py.api.pod import PodObject
from volcano_py.api.storage import PersistentVolume, VolumeClaim
from volcano_py.cluster.arrays import Mask, Rows
from volcano_py.cluster.pending.hints import Topic
from volcano_py.cluster.pods.need import Delay
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.cluster.supplies.base import Supply, SupplyContext
from volcano_py.cluster.supplies.volumes.attachments import Attachments
from volcano_py.cluster.supplies.volumes.installations import Installations
from volcano_py.cluster.supplies.volumes.inventory import VolumeInventory, count, put
from volcano_py.cluster.supplies.volumes.pool import VolumePool, VolumeRequest
from volcano_py.cluster.supplies.volumes.reach import Reach

_MANY_NODES = frozenset(["ReadWriteMany", "ReadOnlyMany"])


class VolumeUse(NamedTuple):
    claim: str
    ephemeral: bool


class Choice(NamedTuple):
    """How an unbound claim gets its volume: a free one, or one that is made for `node`."""

    claim: str
    claim_uid: str
    class_name: str
    volume: str
    node: str
    version: str
    """Of the object to write to, when the choice was made: the volume, or else the claim."""


class Volumes(Supply):
    name = "volumes"

    def __init__(self, context: SupplyContext) -> None:
        super().__init__(context)
        nodes = context.nodes
        self._inventory = VolumeInventory(nodes)
        self._attachments = attachments = Attachments(nodes, self._inventory)
        self._installations = Installations(nodes)
        self._choices: dict[str, dict[Choice, int]] = {}
        """By the claim's UID, with the number of pods that rely on each."""
        self.handlers = {
            storage.VOLUME_CLAIM: self._put_claim,
            storage.VOLUME: self._put_volume,
            storage.STORAGE_CLASS: self._put_class,
            storage.CSI_DRIVER: self._put_driver,
            storage.STORAGE_CAPACITY: lambda c: self._wake(
                "class", self._inventory.put_capacity(c)
            ),
            storage.CSI_NODE: self._put_csi_node,
            storage.VOLUME_ATTACHMENT: lambda c: self._wake(
                "driver", attachments.put_attachment(c)
            ),
        }

    def read(self, pod: PodObject) -> tuple[VolumeUse, ...] | None:
        uses = []
        for volume in pod.spec.volumes:
            if source := volume.persistent_volume_claim:
                uses.append(VolumeUse(f"{pod.metadata.namespace}/{source.claim_name}", False))
            elif volume.ephemeral is not None:
                uses.append(VolumeUse(f"{pod.metadata.key}-{volume.name}", True))
        return tuple(uses) or None

    def obstacle(self, pod: Pod) -> Refusal | None:
        for use in pod.needs[self]:
            if fault := self._fault(pod, use):
                return Refusal(Cause.NODES, f"PersistentVolumeClaim {use.claim} {fault}")
        return None

    def verdicts(self, pod: Pod) -> Iterator[tuple[str, Mask]]:
        if refusal := self.obstacle(pod):  # A running pod may have one, when a move is weighed.
            yield f"barred since {refusal}", self._only("")
            return
        inventory, claims, undecided = self._inventory, self._claims(pod), []
        for claim in claims:
            key, choice = claim.metadata.key, self._choice(claim)
            if "ReadWriteOncePod" in claim.spec.access_modes and key in self._attachments.users:
                yield f"barred while another pod has {key} (ReadWriteOncePod)", self._only("")
            volume = inventory.volume_of(claim) or (choice and inventory.volumes.get(choice.volume))
            if volume:
                reach = inventory.reaches.mask(Reach.of_volume(volume))
                yield f"out of reach of the volume of {key}", reach
            elif choice and claim.spec.access_modes & _MANY_NODES:
                # Or a gang that spans nodes could never start. `delay` checks the guess.
                yield f"with no volume for {key}", self._may_provision(claim)
            elif node := (choice.node if choice else claim.selected_node):
                yield f"not {node}, which was selected for {key}", self._only(node)
                yield from self._provisioning(claim, self._only(""))
            else:
                undecided.append(claim)
        for claim, pool, picks in self._match(undecided):
            yield from self._provisioning(claim, picks < pool.none if pool else self._only(""))
        disks = list(map(inventory.disk_of, claims))
        for name in dict.fromkeys(disk.driver for disk in disks):
            driver = inventory.drivers.get(name)
            if driver and driver.spec.prevent_pod_scheduling_if_missing:
                yield f"without the CSI driver {name}", self._installations.nodes_with(name)
        yield from self._attachments.verdicts(disks)

    def topics(self, pod: Pod) -> Iterator[Topic]:
        for use in pod.needs[self]:
            yield self.name, "claim", use.claim
            if claim := self._inventory.claims.get(use.claim):
                yield self.name, "driver", self._inventory.disk_of(claim).driver
                yield self.name, "volume", claim.spec.volume_name
                if not claim.bound:
                    yield self.name, "class", claim.class_name

    def choose(self, pod: Pod, row: int) -> tuple[Choice, ...]:
        node, choices, undecided = self.nodes.rows[row].name, [], []
        for claim in self._claims(pod):
            if self._inventory.volume_of(claim):
                continue
            if choice := self._choice(claim):
                choices.append(choice)
            elif claim.selected_node:
                choices.append(_choice(claim, node, None))
            else:
                undecided.append(claim)
        for claim, pool, picks in self._match(undecided):
            volume = pool.volumes[picks[row]] if pool and picks[row] < pool.none else None
            choices.append(_choice(claim, node, volume))
        return tuple(choices)

    def occupy(self, pod: Pod) -> None:
        self._count(pod, 1)

    def vacate(self, pod: Pod) -> None:
        self._count(pod, -1)

    def preparations(self, pods: Sequence[Pod]) -> Iterable[Choice]:
        return dict.fromkeys(choice for pod in pods for choice in pod.grants[self])

    def delay(self, pod: Pod) -> Delay | None:
        if refusal := self.obstacle(pod):
            return Delay(refusal.detail, hopeless=True)
        delay, node = None, self.nodes.by_name[pod.node].description
        choices = {choice.claim: choice for choice in pod.grants[self]}
        for claim in self._claims(pod):
            key, volume = claim.metadata.key, self._inventory.volume_of(claim)
            if volume and node and not Reach.of_volume(volume).includes(pod.node, node.labels):
                return Delay(f"the volume of {key} is out of reach of {pod.node}", hopeless=True)
            if not volume and (fault := self._undone(claim, choices.get(key))):
                return Delay(f"PersistentVolumeClaim {key} {fault}", hopeless=True)
            if not (volume and claim.bound):
                delay = delay or Delay(f"PersistentVolumeClaim {key} is not bound")
        return delay

    def _claims(self, pod: Pod) -> list[VolumeClaim]:
        keys = dict.fromkeys(use.claim for use in pod.needs[self])
        return [self._inventory.claims[key] for key in keys]

    def _fault(self, pod: Pod, use: VolumeUse) -> str:
        claim = self._inventory.claims.get(use.claim)
        if claim is None:
            return "has not been created yet" if use.ephemeral else "does not exist"
        if claim.metadata.deletion_timestamp:
            return "is being deleted"
        if use.ephemeral and not ((owner := claim.metadata.controller) and owner.uid == pod.uid):
            return "was not created for this pod"
        volume = claim.spec.volume_name
        if claim.status.phase == "Lost":
            return f"has lost its volume {volume}"
        # For a placed pod, the news of a new volume may just trail that of its claim.
        if volume and pod.node:
            return ""
        if claim.bound:
            known = volume in self._inventory.volumes
            return "" if known else f"is bound to {volume}, which does not exist"
        storage_class = self._inventory.classes.get(claim.class_name)
        if claim.class_name and not storage_class:
            return f"is not bound, and its StorageClass {claim.class_name} does not exist"
        if volume or not (storage_class and storage_class.waits_for_consumer):
            return "is not bound yet"
        return ""

    def _undone(self, claim: VolumeClaim, choice: Choice | None) -> str:
        """Why a claim with no volume will get none. Any newer version includes our write."""
        if claim.spec.volume_name:
            return ""
        if choice is None or choice.claim_uid != claim.metadata.uid:
            return "has changed"
        if choice.volume:
            volume = self._inventory.volumes.get(choice.volume)
            lost = not volume or volume.metadata.resource_version != choice.version
            return f"did not get the volume {choice.volume}" if lost else ""
        if claim.metadata.resource_version != choice.version and claim.selected_node != choice.node:
            return f"could not be provisioned for {choice.node}"
        return ""

    def _choice(self, claim: VolumeClaim) -> Choice | None:
        return next(iter(self._choices.get(claim.metadata.uid, ())), None)

    def _match(
        self, claims: list[VolumeClaim]
    ) -> Iterator[tuple[VolumeClaim, VolumePool | None, Rows]]:
        """Give each claim a free volume of its own on each node, the smallest claim first."""
        earlier: defaultdict[str, list[Rows]] = defaultdict(list)
        for claim in sorted(claims, key=lambda claim: claim.size):
            pool, same_class = self._inventory.pool(claim.class_name), earlier[claim.class_name]
            picks = (
                pool.match(VolumeRequest.of(claim), same_class) if pool else np.empty(0, np.intp)
            )
            same_class.append(picks)
            yield claim, pool, picks

    def _provisioning(self, claim: VolumeClaim, matched: Mask) -> Iterator[tuple[str, Mask]]:
        key, storage_class = claim.metadata.key, self._inventory.classes[claim.class_name]
        yield f"with no volume for {key}", matched | self._may_provision(claim)
        roomy = self._inventory.has_capacity(storage_class, claim.size)
        yield f"short of storage for {key}", matched | roomy

    def _may_provision(self, claim: VolumeClaim) -> Mask:
        return self._inventory.may_provision(self._inventory.classes[claim.class_name])

    def _only(self, name: str) -> Mask:
        passes = np.zeros(len(self.nodes), bool)
        if (node := self.nodes.by_name.get(name)) and node.row >= 0:
            passes[node.row] = True
        return passes

    def _count(self, pod: Pod, step: int) -> None:
        for use in pod.needs[self]:
            self._attachments.use(use.claim, pod.node, step)
        for choice in pod.grants.get(self, ()):
            count(self._choices, choice.claim_uid, choice, step)
            if choice.volume:
                self._inventory.take(choice.class_name, choice.volume, step)

    def _put_claim(self, change: Change[VolumeClaim]) -> None:
        put(self._inventory.claims, change.key, change.object)
        self._attachments.claim_changed(change.key)
        self._wake("claim", [change.key])

    def _put_volume(self, change: Change[PersistentVolume]) -> None:
        self._attachments.volume_changed(change.key)
        self._wake("volume", [change.key])
        for volume in self._inventory.put_volume(change):
            if reference := volume.spec.claim_ref:
                self._attachments.claim_changed(reference.key)
                self._wake("claim", [reference.key])
            elif volume is change.object:
                self._wake("class", [volume.class_name])

    def _put_class(self, change: Change[storage.StorageClass]) -> None:
        put(self._inventory.classes, change.key, change.object)
        self._attachments.forget()
        self._wake("class", [change.key])

    def _put_driver(self, change: Change[storage.CsiDriver]) -> None:
        put(self._inventory.drivers, change.key, change.object)
        self._wake("driver", [change.key])

    def _put_csi_node(self, change: Change[storage.CsiNode]) -> None:
        drivers = self._attachments.put_limits(change) | self._installations.put_node(change)
        self._wake("driver", sorted(drivers))

    def _wake(self, sort: str, names: Iterable[str]) -> None:
        for name in names:
            self.waiting.notify((self.name, sort, name))


def _choice(claim: VolumeClaim, node: str, volume: PersistentVolume | None) -> Choice:
    return Choice(
        claim=claim.metadata.key,
        claim_uid=claim.metadata.uid,
        class_name=claim.class_name,
        volume=volume.metadata.name if volume else "",
        node=node,
        version=(volume or claim).metadata.resource_version,
    )
