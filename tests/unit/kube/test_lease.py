"""Races for a Lease that are too narrow to stage on an API server."""

import asyncio
from unittest.mock import AsyncMock

import pytest

from volcano_py.errors import UserError
from volcano_py.kube.client import ApiError
from volcano_py.kube.lease import Lease


def test_a_lease_that_is_deleted_just_before_it_is_taken_is_created_anew():
    released = {"metadata": {"resourceVersion": "7"}, "spec": {"holderIdentity": ""}}
    client = AsyncMock()
    client.find.side_effect = [released, None]
    client.patch.side_effect = ApiError(404, "not found")
    lease = Lease(client, "system", "shard", 15)
    assert asyncio.run(lease.acquire())
    assert lease.held
    client.create.assert_awaited_once()


def test_a_missing_namespace_is_named():
    client = AsyncMock()
    client.find.return_value = None
    client.create.side_effect = ApiError(404, 'namespaces "system" not found')
    with pytest.raises(UserError, match='namespaces "system" not found'):
        asyncio.run(Lease(client, "system", "shard", 15).acquire())
