"""Where the API server is and who we are to it."""

import asyncio
import logging
import os
import ssl
import time
from http import HTTPStatus
from pathlib import Path
from typing import Any

import aiohttp
from kubernetes import client as kubernetes_client
from kubernetes import config as kubernetes_config
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from volcano_py.errors import UserError

_SERVICE_ACCOUNT_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_EXPIRY_CHECK_SECONDS = 30
_MIN_RELOAD_SECONDS = 1

log = logging.getLogger(__name__)


class Credentials:
    """Loaded from the given file, else KUBECONFIG, else the pod, else ~/.kube/config."""

    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        self._kubeconfig = kubeconfig or os.environ.get("KUBECONFIG")
        if not self._kubeconfig and "KUBERNETES_SERVICE_HOST" not in os.environ:
            self._kubeconfig = str(Path.home() / ".kube" / "config")
        self._context = context
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._refreshing = asyncio.Lock()
        self._load()
        self.server: str = self._config.host.rstrip("/")

    def session(
        self,
        *,
        keep_alive: bool = True,
        response_class: type[aiohttp.ClientResponse] = aiohttp.ClientResponse,
    ) -> aiohttp.ClientSession:
        """Open an HTTP session whose requests stay authenticated as tokens rotate."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._tls, force_close=not keep_alive),
            headers={"User-Agent": "volcano-py"},
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=self._config.proxy,
            response_class=response_class,
            middlewares=(self._authenticate,),
        )

    async def _authenticate(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if time.monotonic() - self._checked > _EXPIRY_CHECK_SECONDS:
            await self._refresh(rejected=False)
        response = await send(self._signed(request))
        if response.status == HTTPStatus.UNAUTHORIZED:
            response.close()
            await self._refresh(rejected=True)
            response = await send(self._signed(request))
        return response

    def _signed(self, request: aiohttp.ClientRequest) -> aiohttp.ClientRequest:
        if self._authorization:
            request.headers["Authorization"] = self._authorization
        request.server_hostname = self._config.tls_server_name
        return request

    async def _refresh(self, *, rejected: bool) -> None:
        # In a thread, since a kubeconfig may run a program to get its token.
        async with self._refreshing:
            try:
                if rejected and time.monotonic() - self._loaded > _MIN_RELOAD_SECONDS:
                    await asyncio.to_thread(self._load)
                elif time.monotonic() - self._checked > _EXPIRY_CHECK_SECONDS:
                    await asyncio.to_thread(self._read_token)
            except Exception as error:  # The old token may still work.
                log.warning("cannot refresh credentials: %s", error)

    def _read_token(self) -> None:
        self._checked = time.monotonic()
        self._authorization: str | None = self._config.get_api_key_with_prefix("BearerToken")

    def _load(self) -> None:
        self._loaded = time.monotonic()
        config = kubernetes_client.Configuration()
        try:
            self.namespace = self._fill(config)
            if config.verify_ssl and config.ssl_ca_cert:
                self._tls.load_verify_locations(config.ssl_ca_cert)
            elif config.verify_ssl:
                self._tls.load_default_certs()
            else:
                self._tls.check_hostname = False
                self._tls.verify_mode = ssl.CERT_NONE
            if config.cert_file:
                self._tls.load_cert_chain(config.cert_file, config.key_file)
        except UserError:
            raise
        except Exception as error:  # The loader lets all kinds through on a damaged file.
            source = self._kubeconfig or "the pod's service account"
            cause = " ".join(str(error).split())
            raise UserError(f"cannot load credentials from {source}: {cause}") from error
        self._config = config
        self._read_token()

    def _fill(self, config: Any) -> str:
        """Load into `config`, and give the namespace that these credentials default to."""
        if not self._kubeconfig:
            kubernetes_config.load_incluster_config(config)
            return _SERVICE_ACCOUNT_NAMESPACE.read_text().strip()
        if not any(Path(p).expanduser().is_file() for p in self._kubeconfig.split(os.pathsep)):
            raise UserError(
                f"no cluster: {self._kubeconfig} does not exist; pass --kubeconfig, set "
                "KUBECONFIG, or start a local cluster with `volcano-py sandbox`"
            )
        # The library's functions tell a context's namespace only if there is a current context.
        merged = KubeConfigMerger(self._kubeconfig).config
        loader = KubeConfigLoader(merged, self._context, config_base_path=None)
        loader.load_and_set(config)
        return str(loader.current_context["context"].get("namespace") or "default")
