"""Which sharding config is in force, as its ConfigMap changes."""

import asyncio
from unittest.mock import AsyncMock, Mock

import pytest

from volcano_py.controllers.sharding.config_source import ConfigSource
from volcano_py.controllers.sharding.settings import notes_on, parse_config
from volcano_py.kube.client import ApiError

OWN = {"sharding.yaml": "schedulerConfigs: [{name: own}]"}
DEFAULT_NAMES = ["agent-scheduler", "volcano-py"]
FORBIDDEN = ApiError(403, "forbidden")


def follow(*answers):
    """Each answer is the ConfigMap's data or an error. Gives the entries' names and the Events."""
    context = Mock()
    context.client.find = AsyncMock(
        side_effect=[
            {"metadata": {"uid": "1"}, "data": a} if isinstance(a, dict) else a for a in answers
        ]
    )
    source = ConfigSource(context, "space/map")
    for _ in answers:
        asyncio.run(source.reload())
    messages = [call.args[-1] for call in context.events.warning.call_args_list]
    return source.config and [entry.name for entry in source.config.scheduler_configs], messages


def test_a_misspelt_key_is_reported_once_and_changes_nothing():
    typo = {"sharding.yml": OWN["sharding.yaml"]}
    message = "keeping the previous config: space/map: has no key sharding.yaml"
    assert follow(OWN, typo, typo) == (["own"], [message])


def test_an_empty_text_is_the_default_but_a_lost_config_map_changes_nothing():
    assert follow(OWN, {"sharding.yaml": ""}) == (DEFAULT_NAMES, [])
    assert follow(None) == (DEFAULT_NAMES, [])
    assert follow(OWN, None, FORBIDDEN) == (["own"], [])


def test_nothing_is_divided_before_the_config_map_could_be_asked_for():
    with pytest.raises(ApiError, match="forbidden"):
        follow(FORBIDDEN)


def test_a_wrong_config_at_the_start_is_reported_briefly_and_nothing_stands_in_for_it():
    text = f"schedulerConfigs: [{{name: own, policies: [{{name: demand, {'x' * 1000}: 1}}]}}]"
    names, (message,) = follow({"sharding.yaml": text}, None)
    assert (names, len(message)) == (None, 1000)
    assert "until the config is mended: space/map: schedulerConfigs.0.policies.0" in message


def policies_of(entry):
    (parsed,) = parse_config(f"schedulerConfigs: [{{name: a, {entry}}}]").scheduler_configs
    return parsed.policies


def test_the_older_fields_stand_for_policies():
    older = "cpuUtilizationMin: 0, cpuUtilizationMax: 0.7, preferWarmupNodes: true, maxNodes: 9"
    band = "{name: allocation-rate, arguments: {maxCPUUtil: 0.7}}"
    newer = f"policies: [{band}, name: warmup, {{name: node-limit, arguments: {{maxNodes: 9}}}}]"
    assert [p.model_dump() for p in policies_of(older)] == [
        p.model_dump() for p in policies_of(newer)
    ]
    assert not list(notes_on(f"schedulerConfigs: [{{name: a, {older}}}]"))


def test_older_fields_that_are_zero_or_overridden_are_skipped_with_a_warning(caplog):
    entry = "policies: [name: warmup], cpuUtilizationMax: 0.5, minNodes: 0, maxNodes: 0"
    assert policies_of(entry) == policies_of("policies: [name: warmup]")
    follow({"sharding.yaml": f"schedulerConfigs: [{{name: a, {entry}}}]"})
    skipped = [record.message.partition(":")[0] for record in caplog.records]
    assert skipped == [
        f"schedulerConfigs.0.{k}" for k in ("cpuUtilizationMax", "minNodes", "maxNodes")
    ]


@pytest.mark.parametrize(
    ("listed", "running", "served"),
    [
        (["volcano"], {"volcano-py"}, ["volcano-py"]),
        (["volcano-py"], {"volcano"}, ["volcano"]),
        (["volcano"], {"volcano", "volcano-py"}, ["volcano"]),
        (["volcano", "volcano-py"], {"volcano-py"}, ["volcano", "volcano-py"]),
    ],
)
def test_an_entry_serves_the_batch_scheduler_under_either_name(listed, running, served):
    config = parse_config(f"schedulerConfigs: {[{'name': name} for name in listed]}")
    assert [entry.name for entry in config.for_schedulers(running).scheduler_configs] == served
