"""All ResourceClaims, whoever allocated them, kept in step with what the devices have left."""

from collections.abc import Container, Iterator

from volcano_py.cluster.supplies.devices.claim import Claim
from volcano_py.cluster.supplies.devices.reach import DeviceReach


class Claims:
    def __init__(self, reach: DeviceReach) -> None:
        self.by_key: dict[str, Claim] = {}
        self.unattended: dict[Claim, None] = {}
        """Those reserved for something that is on no node."""
        self.assumed: dict[Claim, None] = {}
        self._reach = reach
        self._looking_ahead = 0

    def __iter__(self) -> Iterator[Claim]:
        return iter(self.by_key.values())

    def __getitem__(self, key: str) -> Claim:
        """Give the record under this key, new if need be. `count` drops it if it stays empty."""
        return self.by_key.get(key) or self.by_key.setdefault(key, Claim(key))

    def look_ahead(self, step: int) -> None:
        """While the steps add up to more than none, the devices of draining claims are free."""
        self._looking_ahead += step
        for claim in [claim for claim in self.unattended if claim.draining]:
            self.count(claim)

    def draining_on(self, nodes: Container[str]) -> bool:
        """Whether devices of these nodes are about to be given back."""
        known = self._reach.inventory.by_id
        return any(
            device in known and known[device].node in nodes
            for claim in self.unattended
            if claim.stored and claim.draining
            for device, _ in claim.stored.grants
        )

    def count(self, claim: Claim) -> bool:
        """Call after any change to a claim. Says whether it gave up devices."""
        if claim.sponsors:
            self.assumed[claim] = None
        else:
            claim.assumed = self.assumed.pop(claim, None)
        stored = None if self._looking_ahead and claim.draining else claim.stored
        assumed = claim.assumed if claim.assumed and not claim.assumed.same(stored) else None
        before, claim.counted = claim.counted, tuple(each for each in (stored, assumed) if each)
        changed = [each.grants for each in before] != [each.grants for each in claim.counted]
        if changed:
            for assignments, times in ((before, -1), (claim.counted, 1)):
                for each in assignments:
                    self._reach.charge(each.grants, times)
        claim.cost.change(claim.price(self._reach))
        if claim.consumers <= claim.users:
            self.unattended.pop(claim, None)
        else:
            self.unattended[claim] = None
        if not (claim.object or claim.users or claim.named_by):
            del self.by_key[claim.key]
        return changed and bool(before)
