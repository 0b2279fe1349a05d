"""The webhook role: serves each Validator at /<plural of its kind>."""

from collections.abc import AsyncIterator, Mapping
from http import HTTPStatus
from typing import Any

import kopf
from aiohttp import web
from pydantic import ValidationError

from volcano_py.api.kinds import T
from volcano_py.catalogue import subclasses
from volcano_py.controllers.base import Validator
from volcano_py.errors import UserError, located
from volcano_py.kube.context import Context
from volcano_py.operator.options import Options

_MAX_REVIEW_BYTES = 8 << 20  # An update holds the object twice, and a request may have 3 MiB.


class WebhookServer(kopf.WebhookServer):
    listening = False
    """kopf opens the port only once it has scanned the API server's kinds."""

    async def __call__(self, fn: kopf.WebhookFn) -> AsyncIterator[kopf.WebhookClientConfig]:
        async for config in super().__call__(fn):
            self.listening = True
            yield config

    @staticmethod
    async def _serve(fn: kopf.WebhookFn, request: web.Request) -> web.Response:
        """kopf leaves aiohttp's limit of 1 MiB in place, and has no setting for it."""
        roomy = request.clone(client_max_size=_MAX_REVIEW_BYTES)
        return await kopf.WebhookServer._serve(fn, roomy)


def serve_admission(
    options: Options,
    context: Context,
    registry: kopf.OperatorRegistry,
    settings: kopf.OperatorSettings,
) -> WebhookServer:
    if options.webhook_cert_dir is None:
        raise UserError("the webhook role needs --webhook-cert-dir")
    certificate, key = (options.webhook_cert_dir / name for name in ("tls.crt", "tls.key"))
    for path in (certificate, key):
        if not path.is_file():
            raise UserError(f"the webhook role needs {path}, which does not exist")
    server = settings.admission.server = WebhookServer(
        addr=options.webhook_address.host,
        port=options.webhook_address.port,
        certfile=certificate,
        pkeyfile=key,
    )
    for validator in subclasses("volcano_py.controllers", Validator, "kind"):
        _register(validator(context), registry)
    return server


def _register(validator: Validator[T], registry: kopf.OperatorRegistry) -> None:
    kind = validator.kind

    def parse(body: Mapping[str, Any] | None) -> T | None:
        return kind.model.model_validate(dict(body)) if body else None

    @kopf.on.validate(kind.group, kind.version, kind.plural, id=kind.plural, registry=registry)
    async def validate(**review: Any) -> None:
        try:
            after = parse(review["new"])
        except ValidationError as error:
            problems = [located(problem) for problem in error.errors()]
        else:
            try:
                before = parse(review["old"])
            except ValidationError:
                before = None  # An unreadable object can always be deleted or put right.
            problems = await validator.problems(before, after) if before or after else []
            if after and not (before or problems):
                review["warnings"].extend(validator.warnings(after))
        if problems:
            raise kopf.AdmissionError("; ".join(problems), code=HTTPStatus.BAD_REQUEST)
