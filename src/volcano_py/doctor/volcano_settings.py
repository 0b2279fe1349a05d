"""On a cluster that runs Volcano: the settings that would be refused, or would work differently."""

from collections.abc import AsyncIterator, Iterator
from typing import NamedTuple

from volcano_py.api.base import Json, Object
from volcano_py.api.builtin import DEPLOYMENT
from volcano_py.api.crds import custom_resource_definitions
from volcano_py.api.kinds import Kind
from volcano_py.api.unwatched import CONFIG_MAP
from volcano_py.doctor.configs import AGENT_CONFIG_KEY, check_data
from volcano_py.doctor.findings import Finding, Level, about
from volcano_py.doctor.reading import (
    CRD,
    annotations,
    config_maps,
    flags,
    pod_spec,
    title,
)
from volcano_py.document import Document
from volcano_py.errors import UserError
from volcano_py.kube.client import Client
from volcano_py.scheduling.framework.volcano_only import ASCEND

VOLCANO_SELECTOR = (
    "app in (volcano-scheduler,volcano-controller,volcano-admission,agent-scheduler,"
    "volcano-hypernode-controller)"
)
NO_NODE_AGENT = "give such pods ordinary requests and a low priority, and remove the agent"

_DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets", Object)


class _Flag(NamedTuple):
    harmless: tuple[str, ...]
    """The values that change nothing."""
    remedy: str


_FLAGS = {
    "plugins-dir": _Flag((), "Go plugins cannot be loaded; see docs/how-to/write-a-plugin.md"),
    "scheduler-name": _Flag(
        ("volcano", "agent-scheduler"), "list it in scheduler.extraNames or agent.extraNames"
    ),
    "default-queue": _Flag(
        ("default",), "annotate each namespace with scheduling.volcano.sh/queue-name"
    ),
    "node-selector": _Flag((), "set scheduler.nodes"),
    "scheduler-sharding-mode": _Flag(("none",), "set sharding.mode; see docs/concepts/sharding.md"),
    "scheduler-configs": _Flag((), "write these entries in sharding.config"),
    "priority-class": _Flag(
        ("true",), "take the plugin priority and the action preempt out of the config"
    ),
    "controllers": _Flag(
        ("*", "*,-sharding-controller"),
        "all controllers run, and sharding.mode starts that of sharding",
    ),
    "inherit-owner-annotations": _Flag(("true",), "remove Volcano's annotations from those owners"),
    "ignored-provisioners": _Flag((), "nothing, unless their CSINodes state a limit of volumes"),
    "max-queue-depth": _Flag(("5",), "keep queues within 5 levels below root"),
}


async def check_flags(client: Client, deployments: list[Json]) -> AsyncIterator[Finding]:
    """The flags that only tune Volcano's speed or logs are passed over."""
    for deployment in deployments:
        for name, value in flags(deployment):
            if (flag := _FLAGS.get(name)) and value and value not in flag.harmless:
                message = f"the flag --{name}={value} does not carry over by itself"
                yield Finding(Level.WARNING, message, flag.remedy, (title(DEPLOYMENT, deployment),))


async def check_configs(client: Client, deployments: list[Json]) -> AsyncIterator[Finding]:
    async for config_map in config_maps(client, deployments):
        for finding in _config_findings(config_map):
            yield finding


def _config_findings(config_map: Json) -> Iterator[Finding]:
    name, data = title(CONFIG_MAP, config_map), dict(config_map.get("data", {}))
    if data.pop(AGENT_CONFIG_KEY, None):
        remedy = "set agent.config if the chart's own will not do; see docs/concepts/agents.md"
        yield Finding(
            Level.NOTE, "the agent scheduler's config does not carry over", remedy, (name,)
        )
    if _has_resource_groups(data.get("volcano-admission.conf", "")):
        remedy = "use a MutatingAdmissionPolicy or a policy engine, or the plugin nodegroup"
        yield Finding(
            Level.ERROR, "no webhook would rewrite pods by resourceGroups", remedy, (name,)
        )
    yield from check_data(data, name)


def _has_resource_groups(text: str) -> bool:
    try:
        value = Document(text, "").value
    except UserError:
        return False  # Volcano cannot read it either.
    return isinstance(value, dict) and bool(value.get("resourceGroups"))


async def check_node_agents(client: Client, deployments: list[Json]) -> AsyncIterator[Finding]:
    daemons = {title(_DAEMON_SET, each): each for each in await client.items(_DAEMON_SET)}
    agents = [n for n, each in daemons.items() if _is_colocation_agent(each)]
    ascend = [n for n, each in daemons.items() if ("volcanoType", "true") in flags(each)]
    for finding in (
        *about(
            agents,
            Level.ERROR,
            "what the colocation agent oversubscribes would not be used",
            NO_NODE_AGENT,
        ),
        *about(
            ascend,
            Level.ERROR,
            "Ascend's device plugin would fail every pod without its own scheduler plugin",
            ASCEND,
        ),
    ):
        yield finding


def _is_colocation_agent(daemon_set: Json) -> bool:
    return any(each["name"] == "volcano-agent" for each in pod_spec(daemon_set)["containers"])


async def check_crds(client: Client, deployments: list[Json]) -> AsyncIterator[Finding]:
    doomed = []
    for crd in custom_resource_definitions():
        stored = await client.find(CRD.path(name=crd["metadata"]["name"]))
        notes = annotations(stored) if stored else {}
        if "meta.helm.sh/release-name" in notes and notes.get("helm.sh/resource-policy") != "keep":
            doomed.append(title(CRD, crd))
    message = "helm uninstall would delete these CRDs, and with them every Job and its pods"
    remedy = "remove Volcano without Helm, as docs/how-to/moving-from-volcano.md says"
    for finding in about(doomed, Level.WARNING, message, remedy):
        yield finding
