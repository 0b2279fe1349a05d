"""The client against a local server that stops answering."""

import asyncio
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LocalServer

from volcano_py.kube.client import ApiError, Client


def test_a_silent_watch_fails_a_request_that_is_still_unsent_as_a_lost_connection_does():
    async def main():
        signed_in = asyncio.Event()

        async def answer(request):
            if request.match_info["name"] == "watch":
                await signed_in.wait()
            return web.json_response({})

        async def sign_in_slowly(request, send):
            if request.url.name == "read":
                await signed_in.wait()
            return await send(request)

        def session(**_):
            return aiohttp.ClientSession(middlewares=[sign_in_slowly])

        app = web.Application()
        app.router.add_get("/{name}", answer)
        async with LocalServer(app) as server:
            url = str(server.make_url("")).rstrip("/")
            async with Client(SimpleNamespace(server=url, session=session)) as client:
                read = asyncio.create_task(client.get("/read"))
                with pytest.raises(ApiError, match="no answer in time"):
                    await anext(client.stream("/watch", {}, seconds=0.05))
                signed_in.set()
                with pytest.raises(ApiError, match="cannot reach"):
                    await read
                assert await client.get("/read") == {}

    asyncio.run(main())
