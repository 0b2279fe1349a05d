"""What a role is given to do its work."""

from dataclasses import dataclass

from volcano_py.kube.client import Client
from volcano_py.kube.events import Events
from volcano_py.kube.watches import Watches
from volcano_py.kube.writer import Writer

USAGE_RETENTION_DAYS = 400
CONTROLLER_CONFIGMAP = "volcano-system/volcano-controller-configmap"


@dataclass(frozen=True)
class Context:
    client: Client
    watches: Watches
    writer: Writer
    events: Events
    scheduler_names: tuple[str, ...]
    feature_gates: frozenset[str]
    controller_configmap: str = CONTROLLER_CONFIGMAP
    """As namespace/name."""
    accounting: bool = True
    usage_retention_days: int = USAGE_RETENTION_DAYS
