import re
from typing import Any

import click
import uvloop

from volcano_py.api.duration import parse_duration
from volcano_py.api.keys import AGENT_SCHEDULER_NAMES, BATCH_SCHEDULER_NAMES
from volcano_py.api.nodeshard import AGENT_SHARD, BATCH_SHARD, SCHEDULER_PATTERN
from volcano_py.cli.kubectl import checked_name
from volcano_py.cli.parameters import (
    FILE,
    FOLDER,
    address,
    feature_gates,
    lease_seconds,
    names_from,
    scheduler_name,
)
from volcano_py.kube.context import CONTROLLER_CONFIGMAP, USAGE_RETENTION_DAYS
from volcano_py.kube.watches import WATCH_TIMEOUT_SECONDS
from volcano_py.operator.logs import configure_logs
from volcano_py.operator.options import ROLES, SHARDING_MODES, Options
from volcano_py.operator.process import run_operator


def _namespaced_name(text: str) -> str:
    if text.count("/") != 1:
        raise ValueError(f"{text!r} is not NAMESPACE/NAME")
    return "/".join(map(checked_name, text.split("/")))


def _label(text: str) -> tuple[str, str]:
    if not (found := re.fullmatch(r"([-\w./]+):([-\w.]*)", text)):
        raise ValueError(f"{text!r} is not KEY:VALUE, such as pool:training")
    return found[1], found[2]


def _sharding_name(text: str) -> str:
    if not re.fullmatch(SCHEDULER_PATTERN, text):
        raise ValueError(f"{text!r} is not up to 63 of lower case, digits and '-'")
    return text


def _retention_days(text: str) -> int:
    days = parse_duration(text) / 86400
    if not 7 <= days <= 3660:  # A week's budget reaches into the month before.
        raise ValueError(f"{text!r} is not from 7d to 3660d")
    return round(days)


@click.command("run", context_settings={"show_default": True})
@click.option("--kubeconfig", metavar="FILE", help="Else KUBECONFIG, else the pod's account.")
@click.option("--scheduler-conf", type=FILE, help="Volcano's scheduler config; reloaded live.")
@click.option(
    "--scheduler-name",
    "scheduler_names",
    type=scheduler_name,
    metavar="NAME",
    multiple=True,
    show_default=f"{', '.join(BATCH_SCHEDULER_NAMES)}; as agent {', '.join(AGENT_SCHEDULER_NAMES)}",
    help="Schedule pods with this schedulerName. Repeatable.",
)
@click.option(
    "--roles", type=names_from(ROLES), default="batch,controllers", help=f"Of {', '.join(ROLES)}."
)
@click.option(
    "--agent-namespace",
    "agent_namespaces",
    type=checked_name,
    multiple=True,
    metavar="NAMESPACE",
    help="As agent, refuse the pods of all other namespaces. Repeatable.",
)
@click.option(
    "--node-selector",
    type=_label,
    multiple=True,
    metavar="KEY:VALUE",
    help="Use only the nodes that have any of these labels. Repeatable.",
)
@click.option(
    "--scheduler-sharding-mode",
    "sharding_mode",
    type=click.Choice(SHARDING_MODES),
    default="none",
    help="Use only the nodes of this replica's NodeShard (hard), or those first (soft).",
)
@click.option(
    "--scheduler-sharding-name",
    "sharding_name",
    type=_sharding_name,
    metavar="NAME",
    show_default=f"{BATCH_SHARD}; as agent {AGENT_SHARD}",
    help="This scheduler's entry in the sharding config.",
)
@click.option(
    "--sharding-configmap",
    type=_namespaced_name,
    default="volcano-system/volcano-sharding-configmap",
    metavar="NAMESPACE/NAME",
    help="Configures the role sharding; reloaded live.",
)
@click.option("--feature-gates", type=feature_gates, default="", metavar="NAME=true,...")
@click.option(
    "--controller-configmap",
    type=_namespaced_name,
    default=CONTROLLER_CONFIGMAP,
    metavar="NAMESPACE/NAME",
    help="Configures HyperNode discovery, which is off without it; reloaded live.",
)
@click.option(
    "--accounting/--no-accounting",
    default=True,
    help="Keep usage and jobs' attempts. Budgets need it.",
)
@click.option(
    "--usage-retention",
    "usage_retention_days",
    type=_retention_days,
    default=f"{USAGE_RETENTION_DAYS}d",
    metavar="DURATION",
    help="Delete a month's usage this long after it ended.",
)
@click.option(
    "--listen-address",
    type=address,
    default=":8080",
    metavar="HOST:PORT",
    help="Serves /metrics, /healthz and /readyz.",
)
@click.option("--webhook-address", type=address, default=":8443", metavar="HOST:PORT")
@click.option("--webhook-cert-dir", type=FOLDER, help="Holds tls.crt and tls.key.")
@click.option(
    "--watch-timeout",
    type=click.IntRange(1, 86400),
    default=WATCH_TIMEOUT_SECONDS,
    metavar="SECONDS",
    help="Renew each watch this often, which bounds how long a dead one goes unnoticed.",
)
@click.option("--leader-elect", is_flag=True, help="Run each role only while holding its Lease.")
@click.option(
    "--leader-elect-resource-namespace",
    "lease_namespace",
    type=checked_name,
    metavar="NAMESPACE",
    help="Where the Leases are. Else the namespace of the credentials.",
)
@click.option(
    "--leader-elect-lease-duration",
    "lease_seconds",
    type=lease_seconds,
    default="15s",
    metavar="DURATION",
    help="How long a standby waits for a silent leader.",
)
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text")
@click.option("--log-level", type=click.Choice(["debug", "info", "warning"]), default="info")
def command(log_format: str, log_level: str, **given: Any) -> None:
    """Run the scheduler and its controllers against a cluster."""
    agent = "agent" in given["roles"]
    given["scheduler_names"] = given["scheduler_names"] or (
        AGENT_SCHEDULER_NAMES if agent else BATCH_SCHEDULER_NAMES
    )
    given["sharding_name"] = given["sharding_name"] or (AGENT_SHARD if agent else BATCH_SHARD)
    options = Options(**given)
    _check(options)
    configure_logs(log_format, log_level)
    uvloop.run(run_operator(options))


def _check(options: Options) -> None:
    if "agent" in options.roles and len(options.roles) > 1:
        raise click.UsageError("the role agent needs a process of its own")
    if options.agent_namespaces and "agent" not in options.roles:
        raise click.UsageError("--agent-namespace needs --roles agent")
    sharded = options.sharding_mode != "none"
    if (sharded or options.node_selector) and options.roles.isdisjoint(("batch", "agent")):
        flag = "--scheduler-sharding-mode" if sharded else "--node-selector"
        raise click.UsageError(f"{flag} needs the role batch or agent")
    if sharded and options.node_selector:
        raise click.UsageError("use either --node-selector or --scheduler-sharding-mode")
