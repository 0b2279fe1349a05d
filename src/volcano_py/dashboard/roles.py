"""Finds the stopped roles that `explain` warns of, once for all viewers."""

import asyncio
import time

from volcano_py.dashboard.memory import Memory
from volcano_py.explanation.outside import stopped_roles
from volcano_py.kube.client import ApiError, Client
from volcano_py.kube.lease import readable_leases

_PATIENCE_SECONDS = 5


class RoleLeases:
    def __init__(self, client: Client | None) -> None:
        self._client = client
        self._warnings = Memory[list[str]]()

    async def stopped(self) -> list[str]:
        """A warning for each. There are none for a snapshot, or while the cluster is lost."""
        if (client := self._client) is None:
            return []

        async def read() -> list[str]:
            try:
                leases = await asyncio.wait_for(readable_leases(client), _PATIENCE_SECONDS)
            except (ApiError, TimeoutError):
                return []
            return list(stopped_roles(leases, time.time()))

        return await self._warnings.get(None, read)
