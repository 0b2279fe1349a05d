"""What release 0.1.0 offered still exists, and what it stored still opens.

That release wrote the files in tests/data/v0.1.0. Never edit them.
"""

import json
from pathlib import Path

import pytest

from tests.unit.support.explaining import cli
from tests.unit.support.offered import offered
from tests.unit.support.sim import Sim
from volcano_py.runtime.metrics.queue_metrics import SERIES
from volcano_py.scheduling.config import review_config
from volcano_py.scheduling.plugins.fairshare.usage_history import UsageHistory

STORED = Path(__file__).parents[1] / "data/v0.1.0"


def test_every_command_flag_field_metric_and_import_is_still_offered():
    promised = set((STORED / "offered.txt").read_text().splitlines())
    assert len(promised) > 500
    assert sorted(promised - offered(SERIES)) == []


@pytest.mark.parametrize("file", sorted(STORED.glob("configs/*")), ids=lambda file: file.name)
def test_its_configs_are_accepted_and_place_a_gang(file):
    is_agents = file.stem == "agent"
    assert review_config(file.read_bytes(), file.name, agent=is_agents).errors == []
    if not is_agents:
        sim = Sim(file.read_text())
        sim.add_nodes(2, gpus=8)
        sim.add_gang("job", 2, gpus=8)
        assert len(sim.run()) == 2


def test_its_fair_share_state_opens_whole():
    history = UsageHistory(half_life_seconds=3600)
    history.load((STORED / "fair-share.json").read_text(), now=1_800_000_060 + 3600)
    assert history.used == {("gpu", "speech"): 60 * 1000 / 2, ("gpu", "vision"): 60 * 8000 / 2}


@pytest.mark.parametrize("name", ["discovery.yaml", "sharding.yaml"])
def test_its_other_configs_are_accepted(name):
    assert cli("config", "check", STORED / name).exit_code == 0


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("simulation.json", ["simulate", STORED / "trace.csv", "--nodes=2"]),
        ("explanation.json", ["explain", "train", f"--snapshot={STORED.parent}/snapshot-v1.json"]),
    ],
)
def test_its_json_output_keeps_every_field_and_its_type(name, command):
    promised = set(fields(json.loads((STORED / name).read_text())))
    assert len(promised) > 5
    assert sorted(promised - set(fields(json.loads(cli(*command, "-o", "json").stdout)))) == []


def fields(value, path=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from fields(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from fields(inner, f"{path}[]")
    elif value is not None:
        yield f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"
