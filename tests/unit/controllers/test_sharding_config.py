"""Which sharding config is in force, as its ConfigMap changes."""

import asyncio
from unittest.mock import AsyncMock, Mock

import pytest

from volcano_py.controllers.sharding.config_source import ConfigSource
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
