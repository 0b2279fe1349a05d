"""Turns a kubeconfig's user into what a request carries: headers and a TLS context."""

import base64
import functools
import math
import ssl
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from volcano_py.kube.access import oidc
from volcano_py.kube.access.exec_plugin import run_plugin
from volcano_py.kube.access.kubeconfig import Target, User

REREAD_SECONDS = 30
"""How often token and certificate files are read again, since Kubernetes rotates them."""


class Login(NamedTuple):
    authorization: str
    tls: ssl.SSLContext
    expires: float
    """When to log in again, in seconds since the epoch."""


def log_in(target: Target) -> Login:
    """Blocks while it reads files or runs a plugin, which a fixed credential makes needless."""
    cluster, user = target.cluster, target.user
    authorization, certificate = _authorization(target), user.certificate_and_key()
    expires = time.time() + REREAD_SECONDS
    if user.exec and not authorization and not certificate:
        status = run_plugin(user.exec, cluster)
        authorization = f"Bearer {status.token}" if status.token else ""
        if status.client_certificate_data:
            certificate = f"{status.client_certificate_data}\n{status.client_key_data}".encode()
        expiry = status.expiration_timestamp
        expires = expiry.timestamp() if expiry else math.inf
    files = user.client_certificate, user.client_key
    tls = _tls_context(cluster.authority(), cluster.insecure_skip_tls_verify, certificate, *files)
    return Login(authorization, tls, expires)


def impersonation(user: User) -> list[tuple[str, str]]:
    """The headers that make the API server judge a request as another user's."""
    headers = [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return [(name, value) for name, value in headers if value]


def _authorization(target: Target) -> str:
    user = target.user
    if user.token_file:
        token = user.token_file.read_text(encoding="utf-8-sig").strip()
        if not token or not token.isprintable():
            raise ValueError(f"{user.token_file} should hold a token, on one line")
        return f"Bearer {token}"
    if user.token:
        return f"Bearer {user.token}"
    if user.username:
        return "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    if provider := user.auth_provider:
        if provider.name != "oidc" or not target.user_entry:
            raise ValueError(f"kubectl has no auth-provider {provider.name}; use an exec plugin")
        return f"Bearer {oidc.id_token(*target.user_entry)}"
    return ""


# Connections are pooled by context, so they are kept until a certificate changes, and no longer.
@functools.lru_cache(maxsize=4)
def _tls_context(
    authority: bytes, insecure: bool, certificate: bytes, file: Path | None, key_file: Path | None
) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # A cluster's CA may be an intermediate, whose own issuer is not given.
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if insecure:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    elif authority:
        try:
            # The comments between certificates may be in any language.
            tls.load_verify_locations(cadata=authority.decode("ascii", errors="ignore"))
        except ssl.SSLError as error:
            raise ValueError("the certificate-authority is not a PEM certificate") from error
    else:
        tls.load_default_certs()
    try:
        if file and key_file:  # A pod may have no folder for temporary files.
            tls.load_cert_chain(file, key_file, password="")
        elif certificate:
            with tempfile.NamedTemporaryFile(
                buffering=0
            ) as copy:  # ssl reads keys only from files.
                copy.write(certificate)
                tls.load_cert_chain(copy.name, password="")
    except ssl.SSLError as error:
        raise ValueError(
            "the client-certificate and client-key are not a matching, unencrypted PEM pair"
        ) from error
    return tls
