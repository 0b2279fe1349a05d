"""How a process is told to run."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

ROLES = ("batch", "agent", "sharding", "controllers", "webhook")
SHARDING_MODES = ("none", "soft", "hard")
FEATURE_GATES = ("NamespaceQueue",)


class Address(NamedTuple):
    host: str
    """Empty for every interface."""
    port: int


@dataclass(frozen=True, kw_only=True)
class Options:
    kubeconfig: str | None
    scheduler_conf: Path | None
    scheduler_names: tuple[str, ...]
    roles: frozenset[str]
    agent_namespaces: tuple[str, ...]
    node_selector: tuple[tuple[str, str], ...]
    sharding_mode: str
    sharding_name: str
    sharding_configmap: str
    feature_gates: frozenset[str]
    controller_configmap: str
    accounting: bool
    usage_retention_days: int
    listen_address: Address
    webhook_address: Address
    webhook_cert_dir: Path | None
    watch_timeout: int
    leader_elect: bool
    lease_namespace: str | None
    lease_seconds: int
