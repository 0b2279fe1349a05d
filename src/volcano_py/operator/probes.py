"""/metrics, /healthz and /readyz."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

from aiohttp import web
from prometheus_client import disable_created_metrics
from prometheus_client.aiohttp import make_aiohttp_handler

from volcano_py.errors import UserError
from volcano_py.operator.options import Address

Check = Callable[[], list[str]]
"""Lists what is wrong."""


@contextlib.asynccontextmanager
async def serve_probes(address: Address, *, health: Check, readiness: Check) -> AsyncIterator[None]:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    app = web.Application()
    app.router.add_get("/metrics", make_aiohttp_handler())
    app.router.add_get("/healthz", _probe(health))
    app.router.add_get("/readyz", _probe(readiness))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host or None, address.port).start()
        except OSError as error:
            raise UserError(
                f"cannot listen on {address.host}:{address.port}: {error.strerror}; "
                "choose another --listen-address"
            ) from error
        yield
    finally:
        await runner.cleanup()


def _probe(check: Check) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def answer(_: web.Request) -> web.Response:
        problems = check()
        return web.Response(status=503 if problems else 200, text="\n".join(problems or ["ok"]))

    return answer
