"""What must hold once the faults have stopped and the work has drained."""

from tests.soak.checker.history import Change
from tests.soak.checker.picture import GPU, NEVER_FITS, Picture, amounts, total


def unsettled(live):
    """Say what is still wrong, given the objects by kind and key."""
    picture = Picture()
    for kind, bodies in live.items():
        for body in bodies.values():
            picture.apply(Change(0, 0.0, kind, False, body))
    for rule in (_pods, _groups, _claims, _queues, _hyper_nodes):
        yield from rule(picture)


def decisions(live):
    """What the schedulers have decided. At rest, neither a reload nor a restart may change it."""
    pods = {f"pod {key}": body["spec"].get("nodeName") for key, body in live["Pod"].items()}
    phases = {key: body.get("status", {}).get("phase") for key, body in live["PodGroup"].items()}
    return pods | {f"PodGroup {key}": phase for key, phase in phases.items()}


def changed_decisions(before, after):
    for name in sorted(before.keys() | after.keys()):
        if before.get(name) != after.get(name):
            yield f"{name} went from {before.get(name)} to {after.get(name)}"


def restless_writes(history, since):
    """Leases, the fair-share history and usage are written on a timer."""
    timed = ("/leases", "/configmaps/fairshare", "/accounting.volcano-py.io/")
    return [w for w in history.writes if w.at > since and not any(t in w.path for t in timed)]


def _pods(picture):
    for pod in picture.pods.values():
        explained = pod.conditions.get("PodScheduled", {}).get("message")
        if pod.leaving or pod.ended:
            yield f"pod {pod.key} is left over"
        elif pod.node_down:
            yield f"pod {pod.key} says that its node is down, but all are back"
        elif not pod.node and not pod.labels.get(NEVER_FITS):
            yield f"pod {pod.key} fits, but waits: {explained}"
        elif not pod.node and not explained:
            yield f"pod {pod.key} waits, and does not say why"
        elif not pod.node and pod.body["status"].get("nominatedNodeName"):
            yield f"pod {pod.key} can never start, but is nominated"


def _groups(picture):
    for key, group in picture.live["PodGroup"].items():
        members, phase = picture.members[key].values(), group.get("status", {}).get("phase")
        started = sum(pod.active for pod in members) >= group["spec"]["minMember"]
        if not members:
            yield f"PodGroup {key} is left over"
        elif "scheduling.volcano.sh/member-lost" in group["metadata"].get("annotations", {}):
            yield f"PodGroup {key} still records a lost member"
        elif started != (phase == "Running"):
            yield f"PodGroup {key} has the wrong phase {phase}"


def _claims(picture):
    for key, claim in picture.live["ResourceClaim"].items():
        yield f"ResourceClaim {key} is left over, with {claim.get('status')}"


def _queues(picture):
    active = [pod for pod in picture.pods.values() if pod.active]
    for kind in ("Queue", "NamespaceQueue"):
        for key, queue in picture.live[kind].items():
            status = queue.get("status", {})
            payers = [p for p in active if key == "root" or (kind, key) in picture.queues_of(p)]
            counted = total(pod.requests for pod in payers)[GPU]
            shown = amounts(status.get("allocated", {}))[GPU]
            if (status.get("state"), shown) != ("Open", counted):
                yield f"{kind} {key} has {counted} GPUs in use, but its status is {status}"


def _hyper_nodes(picture):
    for name, hyper_node in picture.live["HyperNode"].items():
        counted, status = len(picture.nodes_under(name)), hyper_node.get("status", {})
        if status.get("nodeCount") != counted:
            yield f"HyperNode {name} has {counted} nodes, but its status is {status}"
