"""Asks the controllers to act on a Job or a Queue."""

from typing import Any

from volcano_py.api.base import Metadata
from volcano_py.api.command import COMMAND
from volcano_py.api.kinds import Kind
from volcano_py.kube.client import Client

_MAX_PREFIX = 200  # A generateName is held to the 253 characters of a name.


async def send_command(client: Client, kind: Kind[Any], target: Metadata, action: str) -> None:
    """Create a Command. Its target owns it, so one that is never taken goes with the target."""
    reference = kind.as_controller(target.name, target.uid)
    metadata = {
        "generateName": f"{target.name[:_MAX_PREFIX].rstrip('.-')}-{action.lower()}-",
        "namespace": target.namespace or "default",
        "ownerReferences": [reference],
    }
    await client.create(COMMAND, {"metadata": metadata, "action": action, "target": reference})
