"""Makes kopf's watches outlast errors, as our own informers do.

kopf takes any failure but 410 Gone for fatal, and can then hang while it stops. It has no setting
for this, so two of its functions are replaced: the one that runs a list and its watches, and the
one that asks at start-up which kinds the API server has.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection
from functools import partial
from typing import Any

import kopf
from kopf._cogs.clients import api, scanning, watching
from kopf._cogs.clients.errors import APINotFoundError
from kopf._cogs.clients.scanning import _read_version
from kopf._cogs.clients.watching import continuous_watch

from volcano_py import metrics

_PAUSE_SECONDS = 1

log = logging.getLogger(__name__)


def outlast_api_errors() -> None:
    watching.continuous_watch = _watch_until_an_error
    scanning.scan_resources = _scan_until_it_works


async def _scan_until_it_works(**options: Any) -> Collection[kopf.Resource]:
    """kopf itself does not retry an answer that breaks off, as one from a busy server may."""
    while True:
        try:
            return await _scan(**options)
        except Exception as error:
            log.warning("cannot read the API server's kinds, and will try again: %s", error)
        await asyncio.sleep(_PAUSE_SECONDS)


async def _scan(*, groups: Collection[str], **options: Any) -> Collection[kopf.Resource]:
    """One request at a time. kopf's own go on after a stop, and then fail with a traceback.

    kopf always passes `groups`, since each of our handlers names its API group.
    """
    read = partial(_read_version, **options)
    kinds = set(await read(url="/api/v1", group="", version="v1", preferred=True))
    for group in (await api.get("/apis", **options))["groups"]:
        name, preferred = group["name"], group["preferredVersion"]["version"]
        for version in (each["version"] for each in group["versions"] if name in groups):
            url = f"/apis/{name}/{version}"
            kinds.update(
                await read(url=url, group=name, version=version, preferred=version == preferred)
            )
    return kinds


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
