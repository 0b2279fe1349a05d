"""Reads usage from the API server, as far as the caller's rights go."""

from datetime import date
from http import HTTPStatus

from volcano_py.accounting.records import Reading, read_usage, selector
from volcano_py.api.base import Json
from volcano_py.api.usage_record import LEDGER, STATEMENT, USAGE_RECORD
from volcano_py.errors import UserError
from volcano_py.kube.client import ApiError, Client


async def list_records(client: Client, namespace: str, labels: str) -> list[Json]:
    """From the API server's cache. Read from etcd, a list decodes a year's records to pick a few.

    The cache may be a moment behind, but every write names the version that it replaces.
    """
    return await client.items(USAGE_RECORD, namespace, labelSelector=labels, resourceVersion="0")


async def fetch_usage(client: Client, since: date, until: date, namespace: str = "") -> Reading:
    """Of one namespace or, without one, of all. Both days are included.

    The ledger comes first, since it also knows deleted namespaces. Whoever may not read it gets
    the namespace's own statements.
    """
    try:
        records = await list_records(client, "", selector(LEDGER, since, until))
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            raise UserError(
                f"this cluster keeps no usage: the CRD {USAGE_RECORD} is not installed"
            ) from error
        if error.status != HTTPStatus.FORBIDDEN or not namespace:
            raise
        records = await list_records(client, namespace, selector(STATEMENT, since, until))
    return read_usage(records, since, until, namespace)
