"""Passes the lists and watch events that kopf receives through our own JSON reader.

kopf's reader gives up a whole watch over one object with odd bytes or deep nesting.
"""

import json
from collections.abc import AsyncIterator
from typing import Any, cast

import aiohttp
from aiohttp.connector import Connection

from volcano_py.kube.client import lines_of
from volcano_py.kube.decoding import decode


class DecodedResponse(aiohttp.ClientResponse):
    """kopf reads a list with `json`, and a watch with `content.iter_chunked`."""

    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        await super().start(connection)
        self.content = cast(aiohttp.StreamReader, _DecodedEvents(self.content))
        return self

    async def json(self, **options: Any) -> Any:
        return decode(await self.read()) if self.ok else await super().json(**options)


class _DecodedEvents:
    def __init__(self, content: aiohttp.StreamReader) -> None:
        self._content = content

    def __getattr__(self, name: str) -> Any:
        return getattr(self._content, name)

    async def iter_chunked(self, _size: int) -> AsyncIterator[bytes]:
        async for lines in lines_of(self._content):
            for line in filter(None, lines):
                yield json.dumps(decode(line)).encode() + b"\n"
