"""The `oidc` auth provider: an ID token in the kubeconfig, renewed with a refresh token."""

import base64
import json
import ssl
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import yaml

from volcano_py.errors import UserError
from volcano_py.kube.access.kubeconfig import read_yaml

_MARGIN_SECONDS = 40  # More than passes between two looks at the token.
_TIMEOUT_SECONDS = 20


def id_token(file: Path, user: str) -> str:
    """Give the user's ID token. A new one is saved, since a refresh token may work only once."""
    kubeconfig = read_yaml(file)
    try:
        (entry,) = (each for each in kubeconfig["users"] if each["name"] == user)
        config = entry["user"]["auth-provider"]["config"]
        left = _expiry(config["id-token"]) - time.time() if config.get("id-token") else 0
        if left <= (_MARGIN_SECONDS if config.get("refresh-token") else 0):
            config |= _renewed(config)
            _replace(file.resolve(), yaml.safe_dump(kubeconfig, sort_keys=False))
    except (OSError, ValueError, LookupError, TypeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise UserError(f"cannot renew the OIDC token of {user!r} in {file}: {cause}") from error
    return str(config["id-token"])


def _expiry(token: str) -> float:
    _header, claims, _signature = token.split(".")
    return float(json.loads(base64.urlsafe_b64decode(claims + "=="))["exp"])


def _renewed(config: Mapping[str, str]) -> dict[str, str]:
    form = {
        "grant_type": "refresh_token",
        "refresh_token": config["refresh-token"],
        "client_id": config["client-id"],
        "client_secret": config.get("client-secret", ""),
    }
    authority = base64.b64decode(config.get("idp-certificate-authority-data", "")).decode()
    tls = ssl.create_default_context(
        cafile=config.get("idp-certificate-authority") or None, cadata=authority or None
    )
    tls.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
    discovery = config["idp-issuer-url"].rstrip("/") + "/.well-known/openid-configuration"
    with urlopen(discovery, timeout=_TIMEOUT_SECONDS, context=tls) as response:
        endpoint = json.load(response)["token_endpoint"]
    with urlopen(endpoint, urlencode(form).encode(), _TIMEOUT_SECONDS, context=tls) as response:
        tokens = json.load(response)
    refresh_token = tokens.get("refresh_token") or config["refresh-token"]
    return {"id-token": tokens["id_token"], "refresh-token": refresh_token}


def _replace(file: Path, text: str) -> None:
    """In one step, so that a crash leaves no half-written kubeconfig."""
    with tempfile.NamedTemporaryFile("w", dir=file.parent, delete=False) as draft:
        draft.write(text)
    Path(draft.name).replace(file)
