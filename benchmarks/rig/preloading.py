"""Fills a sandbox by writing into its etcd, as a restored backup would.

The API server then serves the objects as any others. It has not validated them, and a running
pod needs neither a create nor a status update.
"""

import base64
import json
import uuid
from collections.abc import Iterable
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection
from itertools import islice

from volcano_py.api.base import Json, object_key
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.errors import UserError
from volcano_py.sandbox.control_plane import Sandbox
from volcano_py.sandbox.process import LOOPBACK

_PUTS_PER_TRANSACTION = 128  # etcd's limit.
_PREFIXES = {
    NODE.name: "/registry/minions",
    POD.name: "/registry/pods",
    POD_GROUP.name: f"/registry/{POD_GROUP.group}/{POD_GROUP.plural}",
}


def preload(sandbox: Sandbox, manifests: Iterable[Json], created: str) -> None:
    """Store nodes, pods and PodGroups, with their status and this creation time."""
    puts = (_put(manifest, created) for manifest in manifests)
    with closing(HTTPConnection(LOOPBACK, sandbox.etcd_port)) as etcd:
        while batch := list(islice(puts, _PUTS_PER_TRANSACTION)):
            etcd.request("POST", "/v3/kv/txn", json.dumps({"success": batch}))
            response = etcd.getresponse()
            answer = response.read()
            if response.status != HTTPStatus.OK:
                raise UserError(f"etcd refused the objects: {answer.decode()}")


def _put(manifest: Json, created: str) -> Json:
    metadata = manifest["metadata"] | {"uid": str(uuid.uuid4()), "creationTimestamp": created}
    name = object_key(metadata.get("namespace", ""), metadata["name"])
    key = f"{_PREFIXES[manifest['kind']]}/{name}"
    value = json.dumps(manifest | {"metadata": metadata})
    return {"requestPut": {"key": _base64(key), "value": _base64(value)}}


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
