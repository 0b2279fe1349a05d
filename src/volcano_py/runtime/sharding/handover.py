"""How a replica gains and gives up things that must have one writer: nodes, and queues.

It claims a thing in its NodeShard, then reads all the others, and uses the thing only if none of
them claims it too. Of two that claim at once, at least one sees the other. It keeps the claim
until its last write for that thing has an outcome. So safety rests on neither the controller nor
the freshness of a watch.

There is no I/O here: a round yields requests, and is sent their results.
"""

from collections.abc import Callable, Generator, Mapping
from typing import Any, NamedTuple, TypeAlias

Things: TypeAlias = frozenset[str]
"""Names of nodes and of queues, which are handed over in the same way."""


class ShardClaim(NamedTuple):
    """What a NodeShard's status says that its replica uses, at one resource version."""

    things: Things
    version: str


class Use(NamedTuple):
    """Decide only about these from now. Gives those of `leaving` that have writes in flight."""

    things: Things
    leaving: Things


class Publish(NamedTuple):
    """Write the claim if the NodeShard still has that version, and say whether that worked."""

    claim: ShardClaim
    forced: bool
    """The version must change even if the claim does not, which voids every lost write."""


class Reread(NamedTuple):
    """Bring the view of all claims up to a consistent list."""


class CatchUp(NamedTuple):
    """Learn of all that earlier writers did with these."""

    things: Things


Request: TypeAlias = Use | Publish | Reread | CatchUp


class Handover:
    def __init__(self, name: str, claims: Callable[[], Mapping[str, ShardClaim]]) -> None:
        """`claims` gives a view by shard, which may lag but never goes back."""
        self.usable: Things = frozenset()
        self.leaving: Things = frozenset()
        self._name = name
        self._claims = claims

    def round(self, desired: Things) -> Generator[Request, Any, None]:
        kept = self.usable & desired & self._own().things
        leaving, self.usable = self.leaving | (self.usable - kept), kept
        self.leaving = yield Use(kept, leaving)
        gained = desired - kept - self._claimed_by_others()
        claim = ShardClaim(kept | self.leaving | gained, self._own().version)
        if not (claim.version and (yield Publish(claim, forced=bool(gained))) and gained):
            return
        yield Reread()
        if gained := (gained & self._own().things) - self._claimed_by_others():
            yield CatchUp(gained)
            self.usable |= gained
            self.leaving = yield Use(self.usable, self.leaving - gained)

    def _own(self) -> ShardClaim:
        return self._claims().get(self._name, ShardClaim(frozenset(), ""))

    def _claimed_by_others(self) -> Things:
        others = (claim.things for name, claim in self._claims().items() if name != self._name)
        return frozenset().union(*others)
