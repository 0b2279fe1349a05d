"""What can be wrong with a claim, so that no node will do for its pod."""

from volcano_py.api.base import Metadata
from volcano_py.api.devices import API_VERSION, MAX_CONSUMERS, MAX_RESULTS, UNWRITABLE_CONFIG
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.cluster.supplies.devices.claim import Claim, ClaimUse
from volcano_py.cluster.supplies.devices.demand import BAD_CONFIG, DeviceAsk
from volcano_py.cluster.supplies.devices.reach import DeviceReach


def claim_obstacle(
    use: ClaimUse, claim: Claim | None, pod: Pod, reach: DeviceReach
) -> Refusal | None:
    if claim is None or not (claim.object or use.implied):
        return _missing(use, reach)
    metadata = claim.object.metadata if claim.object else None
    if feature := claim.unsupported or _unsupported_allocation(claim):
        return Refusal(Cause.UNSUPPORTED, f"volcano-py does not schedule pods with {feature}")
    if metadata and metadata.deletion_timestamp:
        problem = "is being deleted"
    elif metadata and use.generated and not _owned_by(metadata, pod):
        problem = "was not made for this pod"
    elif claim.named_by.get(pod.key) is not pod:  # A copy, which asks where the pod could move.
        problem = "does not move with its pod"
    elif claim.releasing:
        problem = "is giving back its devices"
    elif len(claim.consumers - {pod.uid}) >= MAX_CONSUMERS:
        problem = f"is in use by {MAX_CONSUMERS} pods, which is the limit"
    elif claim.assignment or not (problem := _bad_request(claim, reach)):
        return None
    return Refusal(Cause.UNSUPPORTED, f"ResourceClaim {use.key} {problem}")


def selectors_obstacle(claims: list[Claim], reach: DeviceReach) -> Refusal | None:
    """The limits on selectors hold for all the unallocated claims of a pod together."""
    asks = [(claim, ask) for claim in claims for ask in _asks(claim)]
    problem = reach.selector_problem(ask for _, ask in asks)
    if problem is None:
        return None
    for claim, ask in asks:
        if problem.expression in reach.selectors(ask):
            where = f"ResourceClaim {claim.key} has a selector for request {ask.name}"
            return Refusal(Cause.UNSUPPORTED, f"{where} that {problem.text}")
    return Refusal(Cause.UNSUPPORTED, f"its device selectors {problem.text}")


def _owned_by(metadata: Metadata, pod: Pod) -> bool:
    return metadata.controller is not None and metadata.controller.uid == pod.uid


def _missing(use: ClaimUse, reach: DeviceReach) -> Refusal:
    wait = f"ResourceClaim {use.key}" if use.key else f"the ResourceClaim for {use.name} to be made"
    if reach.inventory.classes:
        return Refusal(Cause.MEMBERS, f"waiting for {wait}")
    # The claim may well exist, in a version of the API that we do not watch.
    return Refusal(
        Cause.UNSUPPORTED,
        f"waiting for {wait}, but the cluster has no DeviceClass in {API_VERSION}; "
        "volcano-py does not read the beta versions of Kubernetes 1.33 and earlier",
    )


def _asks(claim: Claim) -> list[DeviceAsk]:
    return list(dict.fromkeys(ask for want in claim.choices for ask in want.asks))


def _unsupported_allocation(claim: Claim) -> str:
    results = claim.stored.allocation.devices.results if claim.stored else ()
    conditional = any(result.binding_conditions for result in results)
    return "devices that have binding conditions" if conditional else ""


def _bad_request(claim: Claim, reach: DeviceReach) -> str:
    for ask in _asks(claim):
        if ask.device_class not in reach.inventory.classes:
            return f"asks for DeviceClass {ask.device_class}, which does not exist"
        if UNWRITABLE_CONFIG in reach.inventory.classes[ask.device_class].config:
            return f"asks for DeviceClass {ask.device_class}, which has {BAD_CONFIG}"
    if min(sum(ask.count_ or 1 for ask in want.asks) for want in claim.choices) > MAX_RESULTS:
        return f"asks for more than {MAX_RESULTS} devices, which is the limit"
    return ""
