"""A benchmark changes what it must in the config under test, and keeps the rest."""

import pytest
from click.testing import CliRunner

from benchmarks import eviction
from benchmarks.rig import configs
from volcano_py.scheduling.config import parse_config
from volcano_py.simulation.presets import config_text

PRESET = config_text("gpu-cluster")


def plugins(config):
    return {choice.plugin.name: choice for tier in parse_config(config).tiers for choice in tier}


def test_capacity_takes_the_place_of_proportion():
    changed = plugins(configs.shared_by(PRESET, "capacity", nested=True))

    assert list(changed) == [name.replace("proportion", "capacity") for name in plugins(PRESET)]
    assert changed["capacity"].flags == {"enableHierarchy": True}


def test_a_listed_plugin_keeps_its_arguments():
    config = configs.with_plugin(configs.shared_by(PRESET, "proportion"), {"name": "binpack"})

    assert plugins(config)["binpack"] == plugins(PRESET)["binpack"]


@pytest.mark.parametrize("config", ["actions: allocate", "{actions: allocate, tiers: [plugins: ]}"])
def test_what_a_config_lacks_is_added(config):
    config = configs.with_plugin(configs.shared_by(config, "capacity"), {"name": "fairshare"})

    assert list(plugins(config)) == ["capacity", "fairshare"]
    assert parse_config(configs.evicting(config)).actions == ("allocate", "preempt", "reclaim")


def test_eviction_is_turned_off_with_the_plugins_that_need_it():
    quiet = configs.not_evicting(PRESET)

    assert parse_config(configs.evicting(PRESET)) == parse_config(PRESET)
    assert parse_config(quiet).actions == ("enqueue", "allocate", "backfill")
    assert plugins(PRESET).keys() - plugins(quiet).keys() == {"defrag"}


def test_a_wrong_config_is_refused_before_anything_runs(tmp_path):
    (path := tmp_path / "wrong.conf").write_text("actions: alocate")

    result = CliRunner().invoke(eviction.main, [f"--scheduler-conf={path}"])

    assert result.exit_code == 2
    assert "unknown action 'alocate'" in result.output
