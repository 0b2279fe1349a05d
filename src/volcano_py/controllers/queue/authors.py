"""Whether a Command for a Queue comes from someone who may change that Queue.

A stored object does not say who wrote it, so the chart has the API server check each author with
an admission policy. The controller only has to know whether that policy was there at the time.
"""

from volcano_py.api.base import Object
from volcano_py.api.command import Command
from volcano_py.api.kinds import Kind
from volcano_py.kube.client import ApiError, Client

_POLICY_BINDING = Kind(
    "admissionregistration.k8s.io/v1",
    "ValidatingAdmissionPolicyBinding",
    "validatingadmissionpolicybindings",
    Object,
    namespaced=False,
)
_CHECKS_AUTHORS = "bus.volcano.sh/checks-authors=true"
_ADMINISTRATORS_NAMESPACE = "default"  # Where vcctl and `volcano-py queue` put their Commands.


async def distrust(client: Client, command: Command) -> str | None:
    """Say why the Command may be from a tenant, who needs Commands for its own Jobs."""
    if command.metadata.namespace == _ADMINISTRATORS_NAMESPACE:
        return None
    try:
        bindings = await client.items(_POLICY_BINDING, labelSelector=_CHECKS_AUTHORS)
    except ApiError as error:
        if error.transient:
            raise
        bindings = []
    # Timestamps are in whole seconds, so an equal one does not show which came first.
    if any(Object(**binding).metadata.created < command.metadata.created for binding in bindings):
        return None
    return (
        "no admission policy checked the author of this Command, so as one for a Queue it must be "
        f"in namespace {_ADMINISTRATORS_NAMESPACE}"
    )
