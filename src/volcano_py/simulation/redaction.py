"""What of an object may leave the cluster in a snapshot.

The models in `api` are the allow-list, since they hold only what the scheduler reads. This
closes the places where they let through whatever was written: annotations and free-form fields.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, get_args
from urllib.parse import urlsplit

import yaml

from volcano_py.api import keys, storage, vgpu
from volcano_py.api.base import Json, Model, Object
from volcano_py.api.outage import NODE_DOWN
from volcano_py.api.pod import PodObject
from volcano_py.document import Document

_ANNOTATIONS = frozenset(
    [
        keys.GROUP_NAME,
        keys.PLACED_IN,
        keys.SLA_WAITING_TIME,
        vgpu.USE_TYPE,
        vgpu.AVOID_TYPE,
        *storage.ANNOTATIONS,
    ]
)
_POD_CONDITIONS = ("PodScheduled", "PodResizePending", "Ready", NODE_DOWN)


def redacted(seen: Object) -> Json:
    body = seen.wire()
    if annotations := body["metadata"].get("annotations"):
        body["metadata"]["annotations"] = {k: v for k, v in annotations.items() if _is_read(k)}
    if isinstance(seen, PodObject) and seen.status.message:
        del body["status"]["message"]
    if isinstance(seen, PodObject) and seen.status.conditions:
        conditions = body["status"]["conditions"]
        body["status"]["conditions"] = [c for c in conditions if c["type"] in _POD_CONDITIONS]
        for condition in conditions:
            if condition["type"] == "Ready":  # Only its status and time are read.
                condition.pop("message", None)
                condition.pop("reason", None)
    for path in _free_form_fields(type(seen)):
        _hollow(body, path)
    return body


def redacted_config(text: str) -> str:
    """A valid scheduler config, without its comments or a password for Prometheus."""
    config = Document(text, "config").value
    if source := config.get("metrics"):
        parts = urlsplit(source["address"])
        source["address"] = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    return yaml.safe_dump(config, sort_keys=False)


def _is_read(key: str) -> bool:
    domain, slash, _ = key.partition("/")
    return key in _ANNOTATIONS or bool(slash and f".{domain}".endswith(".volcano.sh"))


@cache
def _free_form_fields(model: type[Model]) -> list[tuple[str, ...]]:
    paths: list[tuple[str, ...]] = []
    for name, field in model.model_fields.items():
        for part in _parts(field.annotation):
            if part is Any:
                paths.append((field.alias or name,))
            elif isinstance(part, type) and issubclass(part, Model):
                paths += [(field.alias or name, *rest) for rest in _free_form_fields(part)]
    return paths


def _parts(annotation: object) -> Iterator[object]:
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)


def _hollow(value: object, path: tuple[str, ...]) -> None:
    """Keep the keys at the end of the path, since the scheduler asks only if there are any."""
    if isinstance(value, list):
        for item in value:
            _hollow(item, path)
    elif isinstance(value, dict) and not path:
        value.update(dict.fromkeys(value))
    elif isinstance(value, dict):
        _hollow(value.get(path[0]), path[1:])
