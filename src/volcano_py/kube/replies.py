"""Reads the reply of a server that we do not control."""

from http import HTTPStatus

import aiohttp

from volcano_py.errors import UserError


async def read_reply(response: aiohttp.ClientResponse, sender: str, max_bytes: int) -> bytearray:
    if response.status != HTTPStatus.OK:
        raise UserError(f"{sender} answered HTTP {response.status}")
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > max_bytes:
            raise UserError(f"the reply of {sender} exceeds {max_bytes >> 20} MiB")
    return body
