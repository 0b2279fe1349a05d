"""Reads a cluster as the scheduler does, but with the caller's credentials. It never writes."""

import os
import time
from collections.abc import Iterable
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from volcano_py.api.base import Json
from volcano_py.api.builtin import DEPLOYMENT
from volcano_py.api.keys import BATCH_SCHEDULER_NAMES
from volcano_py.api.kinds import Change, Kind
from volcano_py.api.namespace_queue import FEATURE_GATE, NAMESPACE_QUEUE
from volcano_py.api.unwatched import CONFIG_MAP
from volcano_py.cli.printing import warn
from volcano_py.cluster.cache import Cluster
from volcano_py.doctor.reading import CHART_SELECTOR, flag_values
from volcano_py.errors import UserError
from volcano_py.kube.client import ApiError, Client
from volcano_py.kube.mirror import Mirror
from volcano_py.operator.options import FEATURE_GATES
from volcano_py.scheduling.config import parse_config
from volcano_py.simulation.presets import config_text
from volcano_py.simulation.snapshot import Snapshot, kinds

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
    objects = await read_objects(client, kinds().values())
    in_use = any(change.kind is NAMESPACE_QUEUE for change in objects)
    guess = Snapshot(time.time(), objects, feature_gates=(FEATURE_GATE,) if in_use else ())
    snapshot, trouble = await with_settings(client, guess, scheduler_conf)
    if trouble:
        advice = "Assuming the default; pass --scheduler-conf for another."
        warn(f"The scheduler's config is unknown: {trouble}. {advice}")
    return snapshot


async def read_settings(client: Client, scheduler_conf: str | None = None) -> Snapshot:
    """A snapshot with no objects. With no release to ask, every gate is on, which does no harm."""
    guess = Snapshot(time.time(), (), feature_gates=tuple(FEATURE_GATES))
    settings, _ = await with_settings(client, guess, scheduler_conf)
    return settings


async def read_scheduler_names(client: Client) -> tuple[str, ...]:
    """The usual names, if the release cannot be read."""
    try:
        return _scheduler_names(await _scheduler_deployment(client))
    except UserError as error:
        _raise_if_transient(error)
        return BATCH_SCHEDULER_NAMES


async def empty_cache(client: Client) -> Cluster:
    """A cache with the scheduler's settings, or with the defaults if those cannot be read."""
    settings = await read_settings(client)
    settings.configure(cluster := Cluster(settings.scheduler_names, FEATURE_GATES))
    return cluster


def with_config(snapshot: Snapshot, name: str | None) -> Snapshot:
    if name is None:
        return snapshot
    text = config_text(name)
    parse_config(text, name)  # So that an error names the file.
    return replace(snapshot, config_text=text)


async def with_settings(
    client: Client, snapshot: Snapshot, scheduler_conf: str | None
) -> tuple[Snapshot, UserError | None]:
    """Add the names, gates and config of the chart's release, as far as they can be read.

    `scheduler_conf` overrides that config. If neither gives one, the error says why.
    """
    try:
        release = await _scheduler_deployment(client)
        snapshot = _with_flags(snapshot, release)
        if scheduler_conf is None:
            return await _with_installed_config(client, snapshot, release), None
    except UserError as error:
        _raise_if_transient(error)
        if (scheduler_conf := scheduler_conf or os.environ.get(_CONFIG_VARIABLE)) is None:
            return snapshot, error
    return with_config(snapshot, scheduler_conf), None


async def _scheduler_deployment(client: Client) -> Json:
    deployments = await client.items(DEPLOYMENT, labelSelector=CHART_SELECTOR)
    schedulers = [found for found in deployments if "batch" in flag_values(found, "roles")]
    if len(schedulers) != 1:
        raise UserError(f"the cluster has {len(schedulers) or 'no'} releases of the chart")
    return schedulers[0]


def _raise_if_transient(error: UserError) -> None:
    """An API server that is away says nothing about what is installed."""
    if isinstance(error, ApiError) and error.transient:
        raise error


def _scheduler_names(deployment: Json) -> tuple[str, ...]:
    return tuple(flag_values(deployment, "scheduler-name")) or BATCH_SCHEDULER_NAMES


def _with_flags(snapshot: Snapshot, deployment: Json) -> Snapshot:
    names = _scheduler_names(deployment)
    gated = f"{FEATURE_GATE}=true" in flag_values(deployment, "feature-gates")
    return replace(snapshot, scheduler_names=names, feature_gates=(FEATURE_GATE,) if gated else ())


async def _with_installed_config(client: Client, snapshot: Snapshot, deployment: Json) -> Snapshot:
    namespace, name = deployment["metadata"]["namespace"], deployment["metadata"]["name"]
    stored = await client.get(CONFIG_MAP.path(namespace, f"{name}-configmap"))
    if text := stored.get("data", {}).get(_CONFIG_KEY):
        parse_config(text, "the scheduler's config")  # A running scheduler refuses a wrong one too.
    return replace(snapshot, config_text=text)
