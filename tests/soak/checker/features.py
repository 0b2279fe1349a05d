"""What must hold of vGPUs, closed nodes, time limits, CronJobs, JobFlows and the usage ledger."""

from datetime import datetime

from tests.soak.checker.history import key_of
from tests.soak.checker.picture import GPU, MODEL, amounts, has_gpu_fault, in_maintenance
from tests.vgpu_cards import NUMBER, check_cards, shares

_ROUNDING_SECONDS = 1
_LEAST_JUDGED_SECONDS = 5000
"""Of GPUs. In less, one late watch would weigh too much."""
_BILLED_PART = (0.5, 1.5)
"""A gap between leaders loses hours, and a silent watch adds some. Billing twice would give 2."""


def vgpu_cards(picture, pod, _):
    if asked := pod.requests[NUMBER]:
        if len(shares(pod.body)) != asked:
            yield "devices", f"{pod.key} asked for {asked} cards, and got {shares(pod.body)}"
        try:
            check_cards(picture.known["Node"][pod.node], [p.body for p in picture.pods.values()])
        except AssertionError as error:
            yield "devices", f"after the bind of {pod.key}, {error}"


def open_node(picture, pod, _):
    if pod.requests[GPU] and not (pod.foreign or pod.agent) and picture.is_closed(pod.node):
        yield "closed node", f"{pod.key} was bound to {pod.node}, which is unfit or in maintenance"


def evacuation(picture, pod, name):
    """A pod was evicted for the state of the node `name`."""
    for node in picture.lately("Node", name):
        offered, owned = (
            amounts(node["status"][size])[GPU] for size in ("allocatable", "capacity")
        )
        if has_gpu_fault(node) or in_maintenance(node) or offered < owned:
            return
    yield "eviction", f"{pod.key} was evicted from a sound node: {pod.eviction}"


def time_limit(picture, pod):
    """The soak's limits are in seconds."""
    limit = float(pod.annotations.get("volcano.sh/max-run-time", "inf").removesuffix("s"))
    starts = [each.started or picture.now for each in picture.members[pod.gang].values()]
    if (ran := picture.now - min(starts)) < limit - _ROUNDING_SECONDS:
        yield "time limit", f"{pod.key} may run for {limit} s, but after {ran:.0f}: {pod.eviction}"


def new_job(picture, job):
    """A CronJob's slot runs once, and a JobFlow's step only after the steps that it follows."""
    key, namespace = key_of(job), job["metadata"]["namespace"]
    for owner in job["metadata"].get("ownerReferences", ()):
        if owner["kind"] == "CronJob" and picture.creations["Job", key] > 1:
            yield "slot", f"Job {key} was created again, so its slot runs twice"
        if owner["kind"] == "JobFlow":
            flow = f"{namespace}/{owner['name']}"
            steps = {
                f"{flow}-{s['name']}": s for s in picture.known["JobFlow"][flow]["spec"]["flows"]
            }
            for target in steps[key].get("dependsOn", {}).get("targets", ()):
                status = picture.known["Job"].get(f"{flow}-{target}", {}).get("status", {})
                if status.get("state", {}).get("phase") != "Completed":
                    yield "flow", f"Job {key} was created before its step {target} had completed"


def ledger_grows(was, record):
    if _is_ledger(record) and (left := _hours(record)) < _hours(was) - 1e-9:
        yield "usage", f"{key_of(record)} had {_hours(was)} hours, and now has {left}"


def billed_part(picture):
    """The ledger's hours of whole GPUs over a recount from the pods. None if too few to judge."""
    ledger = [record for record in picture.live["UsageRecord"].values() if _is_ledger(record)]
    if not ledger:
        return None
    since = min(_seconds(record["metadata"]["creationTimestamp"]) for record in ledger)
    until = max(_seconds(record["spec"]["billedUntil"]) for record in ledger)
    counted = 0
    for pod in (pod for members in picture.members.values() for pod in members.values()):
        freed = min(picture.freed_at.get(pod.uid, until), until)
        if pod.node and freed > since and not (pod.foreign or pod.agent):
            counted += pod.requests[GPU] * max(freed - picture.bound_at[pod.uid], 0)
    nodes = picture.known["Node"].values()
    models = {node["metadata"]["labels"].get(MODEL) for node in nodes} - {None}
    billed = 3600 * sum(_hours(record, models) for record in ledger)
    return billed / counted if counted >= _LEAST_JUDGED_SECONDS else None


def usage(picture):
    part, (least, most) = billed_part(picture), _BILLED_PART
    if part is not None and not least <= part <= most:
        yield "usage", f"the ledger has {part:.0%} of the GPU-hours that the pods held"


def _is_ledger(record):
    return record["metadata"]["labels"]["accounting.volcano-py.io/role"] == "ledger"


def _hours(record, models=None):
    entries = record["spec"].get("entries", ())
    chosen = (each for each in entries if models is None or each.get("model") in models)
    return sum(each.get("acceleratorHours", 0) for each in chosen)


def _seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()
