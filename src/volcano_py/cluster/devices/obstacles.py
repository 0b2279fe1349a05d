"""What can be wrong with a claim, so that no node will do for its pod."""

from volcano_py.api.devices import MAX_CONSUMERS, MAX_RESULTS
from volcano_py.cluster.devices.cel import compiled
from volcano_py.cluster.devices.claim import Claim, Use
from volcano_py.cluster.devices.sites import Sites
from volcano_py.cluster.pod import Pod
from volcano_py.cluster.refusal import Cause, Refusal


def claim_obstacle(use: Use, claim: Claim | None, pod: Pod, sites: Sites) -> Refusal | None:
    if not use.key:
        return Refusal(Cause.MEMBERS, f"waiting for the ResourceClaim for {use.name} to be made")
    if claim is None or claim.object is None:
        return Refusal(Cause.MEMBERS, f"waiting for ResourceClaim {use.key}")
    metadata = claim.object.metadata
    if feature := claim.unsupported or _unsupported_allocation(claim):
        return Refusal(Cause.UNSUPPORTED, f"volcano-py does not schedule pods with {feature}")
    if metadata.deletion_timestamp:
        problem = "is being deleted"
    elif use.generated and not (metadata.controller and metadata.controller.uid == pod.uid):
        problem = "was not made for this pod"
    elif claim.named_by.get(pod.key) is not pod:  # A copy, which asks where the pod could move.
        problem = "does not move with its pod"
    elif claim.releasing:
        problem = "is giving back its devices"
    elif len(claim.consumers - {pod.uid}) >= MAX_CONSUMERS:
        problem = f"is in use by {MAX_CONSUMERS} pods, which is the limit"
    elif claim.assignment or not (problem := _bad_request(claim, sites)):
        return None
    return Refusal(Cause.UNSUPPORTED, f"ResourceClaim {use.key} {problem}")


def _unsupported_allocation(claim: Claim) -> str:
    results = claim.stored.allocation.devices.results if claim.stored else ()
    return "devices that have binding conditions" * any(r.binding_conditions for r in results)


def _bad_request(claim: Claim, sites: Sites) -> str:
    for ask in dict.fromkeys(ask for want in claim.choices for ask in want.asks):
        if ask.device_class not in sites.inventory.classes:
            return f"asks for DeviceClass {ask.device_class}, which does not exist"
        for expression in sites.selectors(ask):
            if problem := compiled(expression).problem:
                return f"has a selector for request {ask.name} that {problem}"
    if min(sum(ask.count_ or 1 for ask in want.asks) for want in claim.choices) > MAX_RESULTS:
        return f"asks for more than {MAX_RESULTS} devices, which is the limit"
    return ""
