"""Where the API server is and who we are to it."""

import asyncio
import copy
import logging
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

import aiohttp

from volcano_py.errors import UserError
from volcano_py.kube.access.kubeconfig import (
    Target,
    User,
    in_a_pod,
    read_kubeconfig,
    service_account,
)
from volcano_py.kube.access.login import REREAD_SECONDS, impersonation, log_in
from volcano_py.kube.access.proxies import SOCKS_SCHEMES, SocksConnector, proxy_for

_MIN_RENEWAL_SECONDS = 1

log = logging.getLogger(__name__)


class Credentials:
    """Loaded from the given file, else KUBECONFIG, else the pod, else ~/.kube/config."""

    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        self._kubeconfig = kubeconfig or os.environ.get("KUBECONFIG")
        if not self._kubeconfig and (context or not in_a_pod()):
            self._kubeconfig = "~/.kube/config"
        with self._naming_the_source():
            self._target = self._read(context)
            self._proxy = proxy_for(self._target.cluster)
            self._login = log_in(self._target)
        self._renewed_at = time.monotonic()
        self._renewal: asyncio.Task[None] | None = None
        self.server = self._target.cluster.server
        self.namespace = self._target.namespace

    def with_token(self, token: str) -> "Credentials":
        """Another user of the same cluster. Nothing of our own login goes with it."""
        other = copy.copy(self)
        other._target = self._target._replace(user=User(token=token), user_entry=None)
        other._login = log_in(other._target)._replace(expires=math.inf)
        # A renewal would read our own credentials again, and so act with our rights.
        other._renewal, other._renewed_at = None, math.inf
        return other

    def session(
        self,
        *,
        keep_alive: bool = True,
        response_class: type[aiohttp.ClientResponse] = aiohttp.ClientResponse,
    ) -> aiohttp.ClientSession:
        """Open an HTTP session whose requests stay authenticated as tokens rotate."""
        headers = [("User-Agent", "volcano-py"), *impersonation(self._target.user)]
        if self._target.cluster.disable_compression:
            headers.append(("Accept-Encoding", "identity"))
        connector: aiohttp.TCPConnector
        if (proxy := self._proxy) and proxy.scheme in SOCKS_SCHEMES:
            connector, proxy = SocksConnector(proxy, limit=0, force_close=not keep_alive), None
        else:
            connector = aiohttp.TCPConnector(limit=0, force_close=not keep_alive)
        return aiohttp.ClientSession(
            connector=connector,
            headers=headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=proxy,
            middlewares=(self._authenticate,),
            response_class=response_class,
        )

    async def _authenticate(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if time.time() >= self._login.expires:
            await self._renew(rejected=False)
        response = await self._send_signed(request, send)
        if response.status == HTTPStatus.UNAUTHORIZED:
            response.close()
            await self._renew(rejected=True)
            response = await self._send_signed(request, send)
        return response

    async def _send_signed(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if self._login.authorization:
            request.headers["Authorization"] = self._login.authorization
        request.server_hostname = self._target.cluster.tls_server_name or None
        request._ssl = self._login.tls  # aiohttp has no setter for it.
        try:
            return await send(request)
        except aiohttp.ClientHttpProxyError as error:  # Its text has the proxy's password.
            refusal = f"the proxy answered {error.status} {error.message}"
            raise aiohttp.ClientConnectionError(refusal) from None

    async def _renew(self, *, rejected: bool) -> None:
        """All requests wait for one renewal, which goes on even if they time out."""
        if not self._renewal or self._renewal.done():
            if time.monotonic() - self._renewed_at < _MIN_RENEWAL_SECONDS:
                return
            self._renewal = asyncio.create_task(asyncio.to_thread(self._log_in_again, rejected))
        await asyncio.shield(self._renewal)

    def _log_in_again(self, rejected: bool) -> None:
        try:
            with self._naming_the_source():
                # The same context, or `kubectl config use-context` would change who we are.
                target = self._read(self._target.context) if rejected else self._target
                if target.cluster.server != self.server:
                    raise ValueError("its context now names another server; restart to use it")
                self._target, self._login = target, log_in(target)
        except UserError as error:  # The old credentials may still work.
            log.warning("cannot refresh credentials: %s", error)
            self._login = self._login._replace(expires=time.time() + REREAD_SECONDS)
        if rejected or self._target.user.exec:  # Reading a file again need not delay the next try.
            self._renewed_at = time.monotonic()

    def _read(self, context: str | None) -> Target:
        return read_kubeconfig(self._kubeconfig, context) if self._kubeconfig else service_account()

    @contextmanager
    def _naming_the_source(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            source = self._kubeconfig or "the pod's service account"
            raise UserError(f"cannot load credentials from {source}: {error}") from error
