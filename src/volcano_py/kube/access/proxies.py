"""Which proxy leads to a cluster, and the way through a SOCKS proxy."""

import asyncio
import contextlib
import os
from ipaddress import ip_address, ip_network
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from python_socks import ProxyError, ProxyType
from python_socks.async_.asyncio import Proxy
from yarl import URL

from volcano_py.kube.access.kubeconfig import ClusterEntry

SOCKS_SCHEMES = ("socks5", "socks5h")
_SOCKS_PORT = 1080


def proxy_for(cluster: ClusterEntry) -> URL | None:
    """NO_PROXY applies to the environment's proxy, and never to the kubeconfig's `proxy-url`."""
    if cluster.proxy_url:
        return _proxy_url(cluster.proxy_url, "proxy-url")
    server = URL(cluster.server)
    variable = f"{server.scheme.upper()}_PROXY"
    if not (proxy := _environment(variable)) or _is_loopback(server):
        return None
    if any(_covers(entry.strip().lower(), server) for entry in _environment("NO_PROXY").split(",")):
        return None
    return _proxy_url(proxy if "://" in proxy else f"http://{proxy}", variable)


def _environment(name: str) -> str:
    return os.getenv(name) or os.getenv(name.lower(), "")


def _proxy_url(text: str, source: str) -> URL:
    with contextlib.suppress(ValueError):
        if (url := URL(text)).scheme in ("http", "https", *SOCKS_SCHEMES) and url.host:
            return url
    # The text stays out of the message, since it can hold a password.
    raise ValueError(f"{source} should be an http://, https:// or socks5:// URL")


def _is_loopback(server: URL) -> bool:
    try:
        return ip_address(server.host or "").is_loopback
    except ValueError:
        return server.host == "localhost"


def _covers(entry: str, server: URL) -> bool:
    """Whether an entry of NO_PROXY, such as 10.0.0.0/8, .example.com or api:6443, names it."""
    if entry == "*":
        return True
    host = server.host or ""
    name, colon, port = entry.rpartition(":")
    if colon and (":" not in name or name.endswith("]")):  # Else it is part of an IPv6 address.
        if port != str(server.port):
            return False
        entry = name.strip("[]")
    try:
        address = ip_address(host)
    except ValueError:
        domain = entry.removeprefix("*") if entry.startswith("*.") else entry
        return bool(domain) and (host == domain or host.endswith("." + domain.removeprefix(".")))
    try:
        return address in ip_network(entry, strict=False)
    except ValueError:
        return False


class SocksConnector(aiohttp.TCPConnector):
    """The proxy resolves the server's name, as it must behind `ssh -D`."""

    def __init__(self, proxy: URL, **options: Any) -> None:
        super().__init__(**options)
        self._proxy = proxy

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: Any, timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        url, host = self._proxy, req.url.raw_host or ""
        address = url.host or "", url.port or _SOCKS_PORT
        proxy = Proxy(ProxyType.SOCKS5, *address, url.user, url.password, rdns=True)
        try:
            tunnel = await proxy.connect(host, req.port or 0, timeout.sock_connect)
        except (ProxyError, OSError) as error:
            raise aiohttp.ClientConnectionError(f"SOCKS proxy {url.host}: {error}") from error
        tls = self._get_ssl_context(req)
        name = (req.server_hostname or host) if tls else None
        _, protocol = await asyncio.get_running_loop().create_connection(
            self._factory, sock=tunnel, ssl=tls, server_hostname=name
        )
        return protocol
