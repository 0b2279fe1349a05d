"""Kubernetes Events, sent through the writer's last lane."""

import time
from functools import partial

from volcano_py.api.base import rfc3339, split_key
from volcano_py.api.builtin import EVENT
from volcano_py.kube.client import Client
from volcano_py.kube.involved import InvolvedObject
from volcano_py.kube.writer import Lane

_MAX_MESSAGE = 1024
_MAX_NAME_PREFIX = 230


class Events:
    """Of the unsent Events with one subject and reason, only the newest is sent."""

    def __init__(self, client: Client, lane: Lane) -> None:
        self._client = client
        self._lane = lane

    def normal(self, subject: InvolvedObject, reason: str, message: str) -> None:
        self._record("Normal", subject, reason, message)

    def warning(self, subject: InvolvedObject, reason: str, message: str) -> None:
        self._record("Warning", subject, reason, message)

    def _record(self, type_: str, subject: InvolvedObject, reason: str, message: str) -> None:
        post = partial(self._post, type_, subject, reason, message, time.time_ns())
        self._lane.submit((subject.uid, reason), post)

    async def _post(
        self, type_: str, subject: InvolvedObject, reason: str, text: str, when: int
    ) -> None:
        namespace, name = split_key(subject.key)
        stamp = rfc3339(when / 1e9)
        event = {
            # A fixed name makes a retry harmless.
            "metadata": {"name": f"{name[:_MAX_NAME_PREFIX].rstrip('.-')}.{when:x}"},
            "involvedObject": {
                "apiVersion": subject.kind.api_version,
                "kind": subject.kind.name,
                "namespace": namespace,
                "name": name,
                "uid": subject.uid,
            },
            "type": type_,
            "reason": reason,
            "message": text[:_MAX_MESSAGE],
            "source": {"component": "volcano-py"},
            "reportingComponent": "volcano-py",
            "firstTimestamp": stamp,
            "lastTimestamp": stamp,
            "count": 1,
        }
        await self._client.request("POST", EVENT.path(namespace or "default"), event)
