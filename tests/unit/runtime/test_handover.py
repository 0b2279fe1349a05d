"""In hard mode a node never has two writers, whatever the order of events.

The real hand-over runs in a world that lags its watches, loses and delays its writes, kills its
replicas, and has a controller that assigns nodes at random, also to several shards at once.
"""

import random
from collections import Counter

import pytest

from volcano_py.runtime.sharding.handover import CatchUp, Handover, Publish, Reread, ShardClaim, Use

NODES = ("n0", "n1", "n2")
SHARDS = ("a", "b", "c")


class World:
    def __init__(self, seed, skipped=()):
        """`skipped` are the requests that replicas only pretend to serve."""
        self.random = random.Random(seed)
        self.skipped = skipped
        self.history = [{name: ShardClaim(frozenset(), "0") for name in SHARDS}]
        self.desired = dict.fromkeys(SHARDS, frozenset())
        self.late_writes = []
        self.binds = []
        """The node and the replica of each that has landed."""
        self.replicas = {name: Replica(self, name) for name in SHARDS}

    def write(self, name, claim, forced=True):
        stored = self.history[-1].get(name)
        if not stored or stored.version != claim.version:
            return False
        if forced or claim.things != stored.things:
            self.history.append(self.history[-1] | {name: claim._replace(version=self._version())})
        return True

    def _version(self):
        return str(len(self.history))

    def step(self):
        name = self.random.choice(SHARDS)
        replica = self.replicas[name]
        actions = {
            replica.advance: 60,
            replica.hear: 15,
            replica.bind: 10,
            replica.land: 4,
            lambda: self._assign(name): 6,
            self._land_late_write: 2,
            lambda: self._replace(name): 0.5,
        }
        self.random.choices(list(actions), list(actions.values()))[0]()
        writers = Counter(n for each in self.replicas.values() for n in each.may_write())
        assert max(writers.values(), default=0) <= 1, "two writers"

    def _assign(self, name):
        self.desired[name] = frozenset(n for n in NODES if self.random.random() < 0.4)

    def _land_late_write(self):
        if self.late_writes:
            self.write(*self.late_writes.pop(self.random.randrange(len(self.late_writes))))

    def _replace(self, name):
        """Its Lease ends, by when its binds have landed or never will."""
        if self.random.random() < 0.5:  # The controller comes before the next holder.
            self.history.append({n: c for n, c in self.history[-1].items() if n != name})
            self.history.append(self.history[-1] | {name: ShardClaim(frozenset(), self._version())})
        self.replicas[name] = Replica(self, name)


class Replica:
    def __init__(self, world, name):
        self._world, self._name = world, name
        self._heard, self._binds_known = dict.fromkeys(SHARDS, len(world.history) - 1), 0
        self._handover = Handover(name, self._view)
        self._round, self._result = None, None
        self.using, self._in_flight = frozenset(), []
        self.reliable = False

    def may_write(self):
        return self.using.union(self._in_flight)

    def hear(self):
        """Each object's events may lag by themselves."""
        name, latest = self._world.random.choice(SHARDS), len(self._world.history) - 1
        self._heard[name] = self._world.random.randint(self._heard[name], latest)

    def _view(self):
        history = self._world.history
        return {name: history[at][name] for name, at in self._heard.items() if name in history[at]}

    def bind(self):
        if self.using:
            node = self._world.random.choice(sorted(self.using))
            unknown = self._world.binds[self._binds_known :]
            assert all(by is self for on, by in unknown if on == node), "a bind went unseen"
            self._in_flight.append(node)

    def land(self):
        if self._in_flight:
            self._world.binds.append((self._in_flight.pop(0), self))

    def advance(self):
        if self._round is None:
            self._round, self._result = self._handover.round(self._world.desired[self._name]), None
        try:
            self._result = self._serve(self._round.send(self._result))
        except StopIteration:
            self._round = None

    def _serve(self, request):
        world, skip = self._world, type(request) in self._world.skipped
        if isinstance(request, Use):
            self.using = request.things
            return frozenset() if skip else request.leaving.intersection(self._in_flight)
        if isinstance(request, Publish):
            write = self._name, request.claim, request.forced and not skip
            if self.reliable or world.random.random() < 0.8:
                return world.write(*write)
            world.late_writes.append(write)
            return False
        if isinstance(request, Reread) and not skip:
            self._heard = dict.fromkeys(SHARDS, len(world.history) - 1)
        if isinstance(request, CatchUp) and not skip:
            self._binds_known = len(world.binds)
        return None


def run(seed, skipped=()):
    world = World(seed, skipped)
    for _ in range(1500):
        world.step()
    return world


def test_a_node_never_has_two_writers_and_in_the_end_reaches_its_shard():
    for seed in range(30):
        world = run(seed)
        assert len({by for _, by in world.binds}) > 1

        world.desired = {name: frozenset([node]) for name, node in zip(SHARDS, NODES, strict=True)}
        for replica in list(world.replicas.values()) * 200:
            replica.reliable = True
            replica.hear()
            replica.land()
            replica.advance()
        assert {name: replica.using for name, replica in world.replicas.items()} == world.desired


@pytest.mark.parametrize(
    ("skipped", "harm"), [(Use, "two writers"), (Reread, "two writers"), (CatchUp, "unseen")]
)
def test_the_world_is_harsh_enough_to_show_why_a_step_is_there(skipped, harm):
    with pytest.raises(AssertionError, match=harm):
        for seed in range(30):
            run(seed, [skipped])
