"""A network between the operator and the API server that can be made to fail."""

import asyncio
import contextlib
import socket
import struct
from dataclasses import dataclass

from volcano_py.sandbox.process import LOOPBACK, free_port


@dataclass(eq=False)
class _Connection:
    client: asyncio.StreamWriter
    server: asyncio.StreamWriter
    passes_requests: bool
    passes_answers: bool


class FaultProxy:
    """A connection that has lost bytes stays dead, even after `recover`."""

    def __init__(self, sandbox, server_port=None):
        self.port = free_port()
        self._server_port = server_port or sandbox.port
        self._run = sandbox.api.run
        self._connections = set()
        self._listener = None
        self.recover()

    def go_silent(self, *, new_connections=False):
        """Swallow all that the open connections carry, as a load balancer that forgot them."""
        self._run(self._lose(requests=True, new_connections=new_connections))

    def lose_answers(self, *, new_connections=False):
        """Let requests take effect, and swallow their answers."""
        self._run(self._lose(requests=False, new_connections=new_connections))

    def reset(self):
        """Reset the open connections."""
        self._run(self._reset())

    def refuse(self):
        """Reset the open connections and refuse new ones."""
        self._run(self._refuse())

    def recover(self):
        """Serve new connections properly."""
        self._run(self._recover())

    async def _lose(self, requests, new_connections):
        for connection in self._connections:
            connection.passes_requests &= not requests
            connection.passes_answers = False
        if new_connections:
            self._new_connections_pass = (not requests, False)

    async def _reset(self):
        for connection in list(self._connections):
            _abort(connection.client)
            _abort(connection.server)

    async def _refuse(self):
        if self._listener:
            self._listener.close()
            self._listener = None
        await self._reset()

    async def _recover(self):
        self._new_connections_pass = (True, True)
        if not self._listener:
            self._listener = await asyncio.start_server(self._serve, LOOPBACK, self.port)

    async def _serve(self, requests, client):
        try:
            answers, server = await asyncio.open_connection(LOOPBACK, self._server_port)
        except OSError:
            _abort(client)
            return
        connection = _Connection(client, server, *self._new_connections_pass)
        self._connections.add(connection)
        if not self._listener:  # It came in just before `refuse`.
            await self._reset()
        answering = asyncio.create_task(_relay(answers, client, lambda: connection.passes_answers))
        await _relay(requests, server, lambda: connection.passes_requests)
        answering.cancel()
        client.close()
        server.close()
        self._connections.remove(connection)


async def _relay(source, target, passes):
    with contextlib.suppress(OSError):
        while (data := await source.read(1 << 16)) and not target.is_closing():
            if passes():
                target.write(data)
                await target.drain()
    if passes():
        target.close()


def _abort(stream):
    if not stream.is_closing():
        no_lingering = struct.pack("ii", 1, 0)
        stream.get_extra_info("socket").setsockopt(
            socket.SOL_SOCKET, socket.SO_LINGER, no_lingering
        )
        stream.transport.abort()
