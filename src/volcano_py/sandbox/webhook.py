"""Sends admission requests to a local volcano-py, as the chart does in a real cluster."""

import base64
import time

from volcano_py.api.base import Json
from volcano_py.api.queue import QUEUE
from volcano_py.catalogue import subclasses
from volcano_py.controllers.base import Validator
from volcano_py.errors import UserError
from volcano_py.kube.client import ApiError
from volcano_py.sandbox.control_plane import OPERATOR_USER, Sandbox

_LOAD_SECONDS = 60


def register_webhook(sandbox: Sandbox, address: str) -> None:
    """Return once the webhook at HOST:PORT judges every write of the kinds that it validates."""
    authority = base64.b64encode(sandbox.certificate.read_bytes()).decode()
    conditions = {
        "new-spec": 'request.operation != "UPDATE" || object.?spec != oldObject.?spec',
        "not-from-volcano-py": f'request.userInfo.username != "{OPERATOR_USER}"',
    }
    kinds = [each.kind for each in subclasses("volcano_py.controllers", Validator, "kind")]
    hooks: list[Json] = [
        {
            "name": f"{kind.plural}.{kind.group}",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": f"https://{address}/{kind.plural}", "caBundle": authority},
            "rules": [
                {
                    "apiGroups": [kind.group],
                    "apiVersions": [kind.version],
                    "resources": [kind.plural],
                    "operations": ["CREATE", "UPDATE", "DELETE"],
                }
            ],
            "matchConditions": [{"name": n, "expression": e} for n, e in conditions.items()],
        }
        for kind in kinds
    ]
    sandbox.api.create(
        {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": "volcano-py"},
            "webhooks": hooks,
        }
    )
    deadline = time.monotonic() + _LOAD_SECONDS
    while "denied the request" not in (answer := _try_a_bad_queue(sandbox)):
        if time.monotonic() > deadline:
            raise UserError(f"the webhook does not refuse a bad Queue: {answer}")
        time.sleep(0.05)


def _try_a_bad_queue(sandbox: Sandbox) -> str:
    """The API server gives no sign of having loaded a webhook, other than by calling it."""
    queue = {"apiVersion": QUEUE.api_version, "kind": QUEUE.name, "spec": {"parent": "missing"}}
    try:
        sandbox.api.create(queue | {"metadata": {"name": "orphan"}}, dryRun="All")
    except ApiError as error:
        return str(error)
    return "it was accepted"
