"""A proxy that reads one replica's HTTP, for the faults that TCP cannot make."""

import asyncio
import contextlib
import json
import logging
import ssl
import time
from collections import Counter

import aiohttp
from aiohttp import web

from tests.soak.checker.history import Write
from volcano_py.sandbox.process import LOOPBACK, free_port

_PASSED_ON = ("Authorization", "Accept", "Content-Type", "Retry-After")
_EXPIRED = {
    "kind": "Status",
    "apiVersion": "v1",
    "code": 410,
    "reason": "Expired",
    "message": "too old",
}
BROKEN_EVENTS = {
    "error event": json.dumps({"type": "ERROR", "object": {"code": 500, "message": "injected"}}),
    "garbled event": "<html>",
}

# uvloop logs a traceback when a connection is reset in the middle of a TLS record.
logging.getLogger("asyncio").addFilter(lambda record: "on SSL protocol" not in record.getMessage())


class Gateway:
    """`meddlers` are asked about each request, and may name one of the mishaps in `_serve`."""

    def __init__(self, sandbox, server_port, history, role, replica):
        self.port = free_port()
        self.meddlers = []
        self.mishaps = Counter()
        self._server = f"https://{LOOPBACK}:{server_port}"
        self._run = sandbox.api.run
        self._note = lambda at, *what: history.writes.append(Write(at, role, replica, *what))
        self._watches = {}
        self._silenced = set()
        self._to_expire = set()
        self._run(self._start(sandbox.certificate))

    def close(self):
        self._run(self._runner.cleanup())
        self._run(self._session.close())

    def watched(self):
        """The paths of the open watches."""
        return set(self._watches.copy().values())

    def silence(self, plural=""):
        """The open watches of a kind, or of all, carry nothing more and never end."""
        self._silenced |= {r for r, path in self._watches.copy().items() if path.endswith(plural)}

    def expire(self):
        """End every watch, and answer its resumption with 410 Gone."""

        async def end():
            self._to_expire |= set(self._watches.values())
            self._silenced.clear()
            for upstream in self._watches:
                upstream.close()

        self._run(end())

    async def _start(self, certificate):
        theirs = ssl.create_default_context(cafile=certificate)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=theirs), timeout=aiohttp.ClientTimeout()
        )
        ours = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        ours.load_cert_chain(certificate, certificate.with_suffix(".key"))
        server = web.Server(self._serve, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, LOOPBACK, self.port, ssl_context=ours).start()

    async def _serve(self, request):
        try:
            body = await request.read()
            mishap = next(filter(None, (meddle(request) for meddle in list(self.meddlers))), None)
            if mishap:
                self.mishaps[mishap] += 1
            if mishap in BROKEN_EVENTS:
                return web.Response(text=BROKEN_EVENTS[mishap] + "\n")
            if mishap in ("400", "404", "410", "429", "500"):
                self._record(request, time.time(), int(mishap))
                return _refusal(int(mishap))
            if request.query.get("watch") == "true":
                return await self._watch(request)
            # A write takes effect even if its sender dies.
            answer = await asyncio.shield(asyncio.create_task(self._forward(request, body)))
            if mishap == "500 after the write":
                return _refusal(500)
            if answer is not None and mishap != "lost answer":
                return answer
        except (aiohttp.ClientError, OSError):
            pass
        if request.transport:
            request.transport.abort()
        return web.Response()

    def _upstream(self, request, body=None):
        url, headers = self._server + request.path_qs, _passed_on(request.headers)
        return self._session.request(request.method, url, headers=headers, data=body or None)

    async def _forward(self, request, body):
        at = time.time()
        with contextlib.suppress(aiohttp.ClientError, OSError):
            async with self._upstream(request, body) as upstream:
                content, headers = await upstream.read(), _passed_on(upstream.headers)
            self._record(request, at, upstream.status)
            if upstream.status == 401:
                self.mishaps["401"] += 1
            return web.Response(status=upstream.status, body=content, headers=headers)
        self._record(request, at, 0)
        return None

    def _record(self, request, at, status):
        if request.method != "GET" and "dryRun" not in request.query:
            self._note(at, request.method, request.path, status)

    async def _watch(self, request):
        if request.path in self._to_expire:
            self._to_expire.remove(request.path)
            self.mishaps["410"] += 1
            return web.Response(text=json.dumps({"type": "ERROR", "object": _EXPIRED}) + "\n")
        async with self._upstream(request) as upstream:
            answer = web.StreamResponse(
                status=upstream.status, headers=_passed_on(upstream.headers)
            )
            await answer.prepare(request)
            self._watches[upstream] = request.path
            try:
                async for chunk in upstream.content.iter_any():
                    if upstream in self._silenced:
                        self.mishaps["swallowed events"] += chunk.count(b"\n")
                    else:
                        await answer.write(chunk)
                while upstream in self._silenced:  # Until the replica gives up on it.
                    await asyncio.sleep(0.2)
            finally:
                del self._watches[upstream]
                self._silenced.discard(upstream)
            return answer


def _passed_on(headers):
    return {name: headers[name] for name in _PASSED_ON if name in headers}


def _refusal(code):
    status = {"kind": "Status", "apiVersion": "v1", "code": code, "message": f"injected {code}"}
    return web.json_response(
        status, status=code, headers={"Retry-After": "1"} if code == 429 else None
    )
