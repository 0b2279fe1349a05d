"""Runs the program that a kubeconfig names under `exec`, to get a token or a certificate."""

import base64
import json
import os
import subprocess
from typing import Literal, Self

from pydantic import AwareDatetime, ValidationError, model_validator

from volcano_py.api.base import Json, Model
from volcano_py.errors import UserError, first_problem
from volcano_py.kube.access.kubeconfig import ClusterEntry, ExecPlugin, HeaderText

_TIMEOUT_SECONDS = 300  # Long enough to log in through a browser.
_CONFIG_EXTENSION = "client.authentication.k8s.io/exec"


class ExecStatus(Model):
    token: HeaderText | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: AwareDatetime | None = None

    @model_validator(mode="after")
    def _has_a_credential(self) -> Self:
        if bool(self.client_certificate_data) != bool(self.client_key_data):
            raise ValueError("should have both a certificate and its key, or neither")
        if not self.token and not self.client_certificate_data:
            raise ValueError("has no token and no certificate")
        return self


class _ExecCredential(Model):
    api_version: str
    kind: Literal["ExecCredential"]
    status: ExecStatus


def run_plugin(plugin: ExecPlugin, cluster: ClusterEntry) -> ExecStatus:
    """The plugin keeps our stderr, where it shows its prompts and the cause of a failure."""
    name = f"the exec plugin {plugin.command}"
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise UserError(f"{name} has interactiveMode Always, but there is no terminal")
    spec: Json = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    variables = {variable.name: variable.value for variable in plugin.env}
    try:
        printed = subprocess.check_output(
            [plugin.command, *plugin.args],
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=None if interactive else subprocess.DEVNULL,
            timeout=_TIMEOUT_SECONDS,
        )
        answer = _ExecCredential.model_validate_json(printed)
    except OSError as error:
        raise UserError(
            f"cannot run {name}: {error.strerror}\n{plugin.install_hint}".strip()
        ) from error
    except subprocess.CalledProcessError as error:
        raise UserError(f"{name} failed with exit code {error.returncode}") from error
    except subprocess.TimeoutExpired as error:
        raise UserError(f"{name} gave no answer in {_TIMEOUT_SECONDS} s") from error
    except ValidationError as error:
        raise UserError(f"{name} printed no credential: {first_problem(error)}") from error
    if answer.api_version != plugin.api_version:
        raise UserError(f"{name} answered in {answer.api_version}, not {plugin.api_version}")
    return answer.status


def _cluster_info(cluster: ClusterEntry) -> Json:
    extensions = {each.name: each.extension for each in cluster.extensions}
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(cluster.authority()).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
        "config": extensions.get(_CONFIG_EXTENSION),
    }
    return {key: value for key, value in info.items() if value}
