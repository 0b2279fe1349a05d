"""How a process is told to run."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

ROLES = ("batch", "agent", "controllers", "webhook")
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
    feature_gates: frozenset[str]
    controller_configmap: str
    listen_address: Address
    webhook_address: Address
    webhook_cert_dir: Path | None
    watch_timeout: int
    leader_elect: bool
    lease_namespace: str | None
    lease_seconds: int

    @property
    def scheduler_role(self) -> str | None:
        return next((role for role in ("batch", "agent") if role in self.roles), None)
