"""Refuses what another web site could make a browser send, and locks the page down."""

from collections.abc import Collection
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
PROBES = ("/healthz", "/readyz")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status)


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    is_data = request.path.startswith("/api/")
    response.headers["Cache-Control"] = "no-store" if is_data else "no-cache"


def guard(hosts: Collection[str]) -> Middleware:
    """A site can point a name of its own at our address, so only the given names are served."""
    allowed = {host.lower() for host in (*hosts, *LOOPBACK_NAMES)}

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if _host_name(f"//{request.host}") not in allowed and request.path not in PROBES:
            return refusal(421, "this host name is not the dashboard's; name it with --host")
        if request.method not in ("GET", "HEAD"):
            if _is_cross_site(request):
                return refusal(403, "a request from another site may not change anything")
            # A form cannot send this type, and another site's script must ask first.
            if request.content_type != "application/json":
                return refusal(415, "the request should be application/json")
        return await handler(request)

    return check


def _is_cross_site(request: web.Request) -> bool:
    if site := request.headers.get("Sec-Fetch-Site"):
        return site != "same-origin"
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2].lower() != request.host.lower()


def _host_name(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None
