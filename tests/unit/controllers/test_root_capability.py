"""A capability on root and several active batch replicas refuse each other."""

import asyncio
from unittest.mock import AsyncMock, Mock

import pytest

from volcano_py.api.queue import QueueObject
from volcano_py.controllers.queue.validators import QueueValidator
from volcano_py.controllers.sharding.controller import Sharder
from volcano_py.kube.client import ApiError


def root(**capability):
    return {"metadata": {"name": "root"}, "spec": {"capability": capability}}


def shard(name, *queues):
    return {
        "metadata": {"name": name},
        "spec": {"nodesDesired": []},
        "status": {"queuesInUse": queues},
    }


TWO = [shard("batch", "root"), shard("batch.1")]
ONE_BESIDE_AGENTS = [shard("batch", "root"), shard("agent"), shard("agent.1")]


@pytest.mark.parametrize(
    ("old", "new", "shards", "denied"),
    [
        pytest.param(None, root(cpu="8"), TWO, True, id="created with one"),
        pytest.param(root(), root(cpu="8"), TWO, True, id="added"),
        pytest.param(root(cpu="8"), root(cpu="9"), TWO, True, id="changed"),
        pytest.param(root(cpu="8"), root(cpu="8000m"), TWO, False, id="kept"),
        pytest.param(root(cpu="8"), root(), TWO, False, id="removed"),
        pytest.param(root(cpu="8", pods="9"), root(cpu="8"), TWO, False, id="removed in part"),
        pytest.param(root(), root(cpu="0"), TWO, False, id="no limit"),
        pytest.param(root(), root(cpu="8"), ONE_BESIDE_AGENTS, False, id="one batch replica"),
        pytest.param(root(), root(cpu="8"), ApiError(404, "no CRD"), False, id="no sharding"),
    ],
)
def test_the_webhook_denies_a_new_capability_beside_several_replicas(old, new, shards, denied):
    context = Mock(feature_gates=frozenset())
    context.watches.synced = AsyncMock()
    context.client.items = AsyncMock(side_effect=[shards])
    old, new = (seen and QueueObject.model_validate(seen) for seen in (old, new))

    problems = asyncio.run(QueueValidator(context).problems(old, new))

    assert ["the NodeShards batch, batch.1" in problem for problem in problems] == [True] * denied


@pytest.mark.parametrize(
    ("queue", "stored", "refused"),
    [
        pytest.param(root(cpu="8"), [], {"batch.1", "batch.2"}, id="all start at once"),
        pytest.param(root(cpu="8"), ["batch.2"], {"batch", "batch.1"}, id="one works already"),
        pytest.param(root(cpu="8"), ["batch.1", "batch.2"], {"batch", "batch.2"}, id="two do"),
        pytest.param(root(), [], set(), id="no capability"),
        pytest.param(None, [], set(), id="no root"),
    ],
)
def test_under_a_capability_one_batch_replica_and_every_agent_get_shards(queue, stored, refused):
    names = "batch", "batch.1", "batch.2", "agent", "agent.1"
    context, replicas = Mock(), Mock(roles={name: name[:5] for name in names})
    context.client.find = AsyncMock(return_value=queue)

    assert asyncio.run(Sharder(context, replicas, "space/map")._surplus(names, stored)) == refused
