"""The dashboard beside seeded histories in which every feature is on."""

import asyncio
import json
import re
from dataclasses import replace

import pytest

from tests.unit.support.explaining import snapshot_of
from tests.unit.support.history import History, all_features
from tests.unit.support.sim import Sim
from volcano_py.api.kinds import Change
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.cli.commands.explain import _explain
from volcano_py.dashboard import questions
from volcano_py.dashboard.access.sight import Sight
from volcano_py.dashboard.child import in_child
from volcano_py.dashboard.picture import Picture
from volcano_py.dashboard.source import WatchedCluster
from volcano_py.dashboard.views.answers import answer

# With an even seed each answer plays the future through, which takes long.
SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 12))]
STEPS = 30
STRANGER = Sight(namespaces=set(), queues=set())


def followed(seed):
    """Give a source that has followed a history step by step, and a snapshot of its end."""
    history = History(seed)
    before, source = (
        {},
        WatchedCluster(replace(snapshot_of(history.sim, all_features()), objects=()), ""),
    )
    for step in range(1, STEPS + 1):
        history.step()
        if step == STEPS:  # Too large to start, so that every history ends with a gang that waits.
            history.sim.submit("g0", 7, gpus=8)
        snapshot = snapshot_of(history.sim, all_features())
        after = {(change.kind, change.key): change.object for change in snapshot.objects}
        for identity in before | after:
            if before.get(identity) != after.get(identity):
                source.apply(Change(*identity, after.get(identity)))
        before, source.settings = after, replace(source.settings, taken=snapshot.taken)
        source.cluster.settle(snapshot.taken)
    return source, snapshot


@pytest.mark.parametrize("seed", SEEDS)
def test_a_long_lived_cache_answers_as_explain_does_and_a_stranger_learns_no_name(
    seed, monkeypatch
):
    # Every other history counts as a large cluster, whose answers come from the live cache.
    for module in ("dashboard.source", "explanation.rehearsal") if seed % 2 else ():
        monkeypatch.setattr(f"volcano_py.{module}.MAX_PODS_PLAYED", 0)
    source, snapshot = followed(seed)
    waiting = Picture(source).waiting
    assert waiting
    for work in waiting[:2] + waiting[2:][-2:]:
        said = asyncio.run(in_child(lambda work=work: questions.explain(source, work), 120))
        assert said == _explain(snapshot, work.namespace, work.name)
        masked = json.dumps(answer(said, STRANGER))
        assert set(re.findall(r"\bg\d+", masked)) <= {work.name}, masked
        # One queue is named after its strategy, which may be told.
        names = masked.replace("another queue is fifo", "").replace("fifo queue", "")
        assert not re.search(r"queue/|\b(fifo|tied)\b(?! queue)", names), masked


def test_a_cache_that_only_watches_follows_admission():
    sim = Sim()
    sim.add_group("train", 2)
    source = WatchedCluster(snapshot_of(sim), "")
    for phase, admitted in (("Inqueue", True), ("Pending", False)):
        sim.patch(POD_GROUP, "train", status={"phase": phase})
        for change in snapshot_of(sim).objects:
            source.apply(change)
        source.cluster.settle(sim.now)
        assert source.cluster.gangs.by_key["team/train"].admitted == admitted
