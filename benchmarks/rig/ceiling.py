"""Binds every pod to the next node, unexamined: as fast as the API server lets anyone go."""

import asyncio
import itertools

import uvloop

from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.kube.client import Client
from volcano_py.kube.credentials import Credentials

CONCURRENT_BINDS = 64


async def bind_everything() -> None:
    async with Client(Credentials()) as client:
        nodes = [node["metadata"]["name"] for node in await client.items(NODE)]
        pods = [
            {field: pod["metadata"][field] for field in ("namespace", "name", "uid")}
            for pod in await client.items(POD)
        ]
        pairs = zip(pods, itertools.cycle(nodes))

        async def work() -> None:
            for pod, node in pairs:
                path = POD.path(pod["namespace"], pod["name"], "binding")
                await client.request("POST", path, {"metadata": pod, "target": {"name": node}})

        await asyncio.gather(*(work() for _ in range(CONCURRENT_BINDS)))
        await asyncio.Event().wait()  # Stays to be measured, as a scheduler would.


if __name__ == "__main__":
    uvloop.run(bind_everything())
