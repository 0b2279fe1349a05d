"""Reads a cluster as the scheduler does, but with the caller's credentials. It never writes."""

import os
import time
from collections.abc import Iterable
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from volcano_py.api.base import Json, Object
from volcano_py.api.job_kinds import CONFIG_MAP
from volcano_py.api.kinds import Change, Kind
from volcano_py.api.namespace_queue import FEATURE_GATE, NAMESPACE_QUEUE
from volcano_py.cli.printing import warn
from volcano_py.cluster.cache import Cluster
from volcano_py.errors import UserError
from volcano_py.kube.client import ApiError, Client
from volcano_py.kube.mirror import Mirror
from volcano_py.operator.options import FEATURE_GATES
from volcano_py.scheduling.config import parse_config
from volcano_py.simulation.presets import config_text
from volcano_py.simulation.snapshot import Snapshot, kinds

_DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments", Object)
_CHART = "app.kubernetes.io/name=volcano-py"
_CONFIG_KEY = "volcano-scheduler.conf"
# The sandbox has no release of the chart, so its user exports this.
_CONFIG_VARIABLE = "VOLCANO_PY_SCHEDULER_CONF"


async def read_objects(
    client: Client, wanted: Iterable[Kind[Any]], namespace: str = ""
) -> list[Change[Any]]:
    changes: list[Change[Any]] = []
    for kind in wanted:
        mirror = Mirror(kind, client)
        mirror.subscribers.append(changes.append)
        try:
            await mirror.relist(namespace)
        except ApiError as error:
            # Only a feature gate makes the scheduler need NamespaceQueues.
            dispensable = kind.optional or kind is NAMESPACE_QUEUE
            if not (dispensable and error.status == HTTPStatus.NOT_FOUND):
                raise ApiError(error.status, f"cannot list {kind}: {error}") from error
    return changes


async def take_snapshot(client: Client, scheduler_conf: str | None) -> Snapshot:
    """The scheduler's settings are those of the chart's release, if there is just one."""
    objects = await read_objects(client, kinds().values())
    in_use = any(change.kind is NAMESPACE_QUEUE for change in objects)
    snapshot = Snapshot(time.time(), objects, feature_gates=(FEATURE_GATE,) * in_use)
    try:
        snapshot = await as_installed(client, snapshot)
    except UserError as error:
        if isinstance(error, ApiError) and error.transient:
            raise
        scheduler_conf = scheduler_conf or os.environ.get(_CONFIG_VARIABLE)
        if scheduler_conf is None:
            advice = "Assuming the default; pass --scheduler-conf for another."
            warn(f"The scheduler's config is unknown: {error}. {advice}")
    return with_config(snapshot, scheduler_conf)


async def empty_cache(client: Client) -> Cluster:
    """A cache with the scheduler's settings, or with the defaults if those cannot be read."""
    settings = Snapshot(time.time(), ())
    try:
        settings = await as_installed(client, settings)
    except UserError as error:
        if isinstance(error, ApiError) and error.transient:
            raise
        settings = with_config(settings, os.environ.get(_CONFIG_VARIABLE))
    settings.configure(cluster := Cluster(feature_gates=FEATURE_GATES))
    return cluster


def with_config(snapshot: Snapshot, name: str | None) -> Snapshot:
    if name is None:
        return snapshot
    text = config_text(name)
    parse_config(text, name)  # So that an error names the file.
    return replace(snapshot, config_text=text)


async def as_installed(client: Client, snapshot: Snapshot) -> Snapshot:
    deployments = await client.items(_DEPLOYMENT, labelSelector=_CHART)
    schedulers = [found for found in deployments if "--roles=batch" in _arguments(found)]
    if len(schedulers) != 1:
        raise UserError(f"the cluster has {len(schedulers) or 'no'} releases of the chart")
    metadata = schedulers[0]["metadata"]
    stored = await client.get(
        CONFIG_MAP.path(metadata["namespace"], f"{metadata['name']}-configmap")
    )
    gated = f"--feature-gates={FEATURE_GATE}=true" in _arguments(schedulers[0])
    installed = replace(
        snapshot,
        config_text=stored.get("data", {}).get(_CONFIG_KEY),
        feature_gates=(FEATURE_GATE,) * gated,
    )
    _ = installed.config  # A running scheduler also passes over one that is wrong.
    return installed


def _arguments(deployment: Json) -> list[str]:
    return list(deployment["spec"]["template"]["spec"]["containers"][0].get("args", ()))
