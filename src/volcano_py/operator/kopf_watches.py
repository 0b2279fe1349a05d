"""Makes kopf's watches outlast errors, as our own informers do.

kopf takes any failure but 410 Gone for fatal, and can then hang while it stops. It has no setting
for this, so the function that runs one list and its watches is wrapped.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from typing import Any

import kopf
from kopf._cogs.clients import watching
from kopf._cogs.clients.errors import APINotFoundError
from kopf._cogs.clients.watching import continuous_watch

from volcano_py import metrics

_PAUSE_SECONDS = 1

log = logging.getLogger(__name__)


def outlast_watch_errors() -> None:
    watching.continuous_watch = _watch_until_an_error


async def _watch_until_an_error(*, resource: kopf.Resource, **options: Any) -> AsyncIterator[Any]:
    """When this returns, kopf lists again and then watches again, so no change is missed."""
    try:
        async for event in continuous_watch(resource=resource, **options):
            yield event
    except APINotFoundError:  # The CRD was deleted. Our own list reports that, if it matters.
        pass
    except Exception as error:
        kind = f"{resource.plural}.{resource.group}"
        metrics.WATCH_ERRORS.labels(kind).inc()
        log.warning("watch of %s failed and will resume: %s", kind, error)
    else:
        return
    await asyncio.sleep(_PAUSE_SECONDS)
