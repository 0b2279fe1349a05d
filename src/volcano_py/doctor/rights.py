"""Asks the API server whether each component's account may do what its roles need."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from volcano_py.api.base import Json
from volcano_py.api.builtin import ACCESS_REVIEW
from volcano_py.api.job import JOB
from volcano_py.api.kinds import Kind
from volcano_py.api.namespace_queue import FEATURE_GATE
from volcano_py.api.nodeshard import NODE_SHARD
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.queue import QUEUE
from volcano_py.catalogue import subclasses
from volcano_py.controllers.base import Controller
from volcano_py.doctor.findings import Finding, Level
from volcano_py.doctor.reading import flag_values, pod_spec
from volcano_py.kube.client import Client
from volcano_py.kube.context import Context
from volcano_py.kube.events import Events
from volcano_py.kube.watches import Watches
from volcano_py.kube.writer import Writer
from volcano_py.runtime.agent import agent_loop
from volcano_py.runtime.batch import batch_loop
from volcano_py.runtime.config_file import ConfigFile


class _Right(NamedTuple):
    verb: str
    kind: Kind[Any]
    subresource: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {self.kind}/{self.subresource}".rstrip("/")


_BINDING = _Right("create", POD, "binding"), _Right("patch", POD, "status")
_WRITES = {
    "batch": (
        *_BINDING,
        _Right("delete", POD),
        _Right("patch", POD_GROUP),
        _Right("patch", QUEUE, "status"),
    ),
    "agent": _BINDING,
    "controllers": (
        _Right("create", POD),
        _Right("delete", POD),
        _Right("create", POD_GROUP),
        _Right("patch", JOB, "status"),
    ),
    "sharding": (_Right("create", NODE_SHARD), _Right("patch", NODE_SHARD)),
}
"""By role, the writes without which it does nothing. What it watches is taken from its code."""


async def check_rights(client: Client, deployments: list[Json]) -> AsyncIterator[Finding]:
    for deployment in deployments:
        namespace = deployment["metadata"]["namespace"]
        account = pod_spec(deployment).get("serviceAccountName", "default")
        if not (needed := _needed_by(deployment, client)):
            continue  # It runs no role, as the dashboard does not.
        answers = await asyncio.gather(*(_allowed(client, namespace, account, r) for r in needed))
        if lacking := [str(r) for r, allowed in zip(needed, answers, strict=True) if not allowed]:
            message = f"the account {account} may not {', '.join(lacking)}"
            yield Finding(Level.ERROR, message, "run helm upgrade, which restores its roles")
        else:
            yield Finding(Level.OK, f"the account {account} has all {len(needed)} rights checked")


def _needed_by(deployment: Json, client: Client) -> list[_Right]:
    """The roles are built and never run, so that they only say what they would watch."""
    roles = ",".join(flag_values(deployment, "roles")).split(",")
    gated = f"{FEATURE_GATE}=true" in flag_values(deployment, "feature-gates")
    watches, writer = Watches(client), Writer()
    gates = frozenset([FEATURE_GATE] if gated else [])
    context = Context(client, watches, writer, Events(client, writer.events), ("volcano",), gates)
    if "batch" in roles:
        batch_loop(context, ConfigFile(None))
    if "agent" in roles:
        agent_loop(context, ConfigFile(None, agent=True))
    if "controllers" in roles:
        for controller in subclasses("volcano_py.controllers", Controller, "name"):
            controller(context)
    reads = [_Right(verb, kind) for kind in watches.informers for verb in ("list", "watch")]
    return reads + [right for role in roles for right in _WRITES.get(role, ())]


async def _allowed(client: Client, namespace: str, account: str, right: _Right) -> bool:
    spec = {
        "user": f"system:serviceaccount:{namespace}:{account}",
        "groups": [
            "system:authenticated",
            "system:serviceaccounts",
            f"system:serviceaccounts:{namespace}",
        ],
        "resourceAttributes": {
            "verb": right.verb,
            "group": right.kind.group,
            "resource": right.kind.plural,
            "subresource": right.subresource,
        },
    }
    review = await client.create(ACCESS_REVIEW, {"metadata": {}, "spec": spec})
    return bool(review["status"]["allowed"])
