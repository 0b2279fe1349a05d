"""Tells a kind that the cluster lacks from one that we may not read."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from volcano_py.api.kinds import Kind
from volcano_py.kube.client import ApiError, Client


async def list_page(
    client: Client, kind: Kind[Any], namespace: str, params: Mapping[str, str]
) -> bytes:
    """An optional kind that the cluster does not serve is Not Found, whatever our rights.

    The API server checks rights first, and a role written before the kind existed grants none.
    """
    try:
        return await client.request("GET", kind.path(namespace), params=params)
    except ApiError as error:
        if (
            error.status == HTTPStatus.FORBIDDEN
            and kind.optional
            and not await _serves(client, kind)
        ):
            raise ApiError(HTTPStatus.NOT_FOUND, f"the cluster has no {kind}") from error
        raise


async def _serves(client: Client, kind: Kind[Any]) -> bool:
    listing = await client.find(f"/apis/{kind.api_version}")
    return listing is not None and any(r["name"] == kind.plural for r in listing["resources"])
