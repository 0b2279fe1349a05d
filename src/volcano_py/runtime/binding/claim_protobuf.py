"""Edits a ResourceClaim without touching a byte of its drivers' opaque parameters.

The API server compares those bytes when it checks that a spec or an allocation has not changed,
and every write in JSON spells them anew. So it refuses any patch to a claim whose author put a
space in them, as Python's client does. Protobuf carries them as they are.
"""

import json
from collections.abc import Iterable
from typing import TypeAlias

from volcano_py.api.devices import Consumer
from volcano_py.api.protobuf import read_fields
from volcano_py.kube.client import JSON, ApiError, Client

_PROTOBUF = "application/vnd.kubernetes.protobuf"
_MAGIC = b"k8s\0"
# Paths of field numbers, from the envelope that holds the object.
_VERSION, _FINALIZERS, _CONSUMERS = (2, 1, 6), (2, 1, 14), (2, 3, 2)

FieldEdit: TypeAlias = tuple[tuple[int, ...], list[bytes]]
"""The path of a field, and the encoded values that replace it."""


def finalizers(names: Iterable[str]) -> FieldEdit:
    return _FINALIZERS, [name.encode() for name in names]


def consumers(references: Iterable[Consumer]) -> FieldEdit:
    parts = ({1: c.api_group, 3: c.resource, 4: c.name, 5: c.uid} for c in references)
    return _CONSUMERS, [b"".join(_field(n, text.encode()) for n, text in p.items()) for p in parts]


async def rewrite(client: Client, path: str, version: str, edit: FieldEdit) -> str:
    """Make the edit if the claim is still at `version`, and give its new version."""
    try:
        body = edited(await client.request("GET", path, accept=_PROTOBUF), version, edit)
        written = await client.request("PUT", path, body, content_type=_PROTOBUF, accept=JSON)
        return str(json.loads(written)["metadata"]["resourceVersion"])
    except (ValueError, KeyError) as error:
        raise ApiError(0, f"cannot write {path}: {error}") from error


def edited(stored: bytes, version: str, edit: FieldEdit) -> bytes:
    """Raises ValueError unless `stored` is an object in protobuf."""
    if not stored.startswith(_MAGIC):
        raise ValueError("the answer is not protobuf")
    changed = _replaced(stored.removeprefix(_MAGIC), *edit)
    return _MAGIC + _replaced(changed, _VERSION, [version.encode()])


def _replaced(message: bytes, path: tuple[int, ...], values: list[bytes]) -> bytes:
    fields = list(read_fields(message))
    if len(path) > 1:
        inner = b"".join(value for number, value, _ in fields if number == path[0])
        values = [_replaced(inner, path[1:], values)]
    others = b"".join(whole for number, _, whole in fields if number != path[0])
    return others + b"".join(_field(path[0], value) for value in values)


def _field(number: int, value: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + _varint(value >> 7)
