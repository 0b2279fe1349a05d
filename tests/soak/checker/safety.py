"""What must hold at every step. A finding with an excuse is one of the documented exceptions."""

import re
from typing import NamedTuple

from tests.soak.checker import features
from tests.soak.checker.history import key_of
from tests.soak.checker.picture import (
    NEVER_FITS,
    NODE_LOST_SECONDS,
    STALE_SECONDS,
    Picture,
    amounts,
    beyond,
    total,
)

_IN_FLIGHT_SECONDS = 3
_SLOW_WRITE_SECONDS = 10
_REASONS = re.compile(r"evicted for (?P<kind>\w+) (?P<key>\S+): |moved |its gang stayed below")
_EVACUATION = re.compile(r"evicted since node (?P<node>\S+) ")


class Finding(NamedTuple):
    rule: str
    at: float
    evidence: str
    excuse: str = ""


def replay(history):
    """Give the findings, and the cluster at the end."""
    picture, findings, evictions = Picture(), [], []
    for change in sorted(history.changes, key=lambda change: change.version):
        was = picture.live[change.kind].get(key_of(change.body), {})
        before, pod = picture.apply(change)
        found = []
        if before and pod.node and not before.node:
            found += [each for rule in _AT_A_BIND for each in rule(picture, pod, history)]
        if before and pod.eviction and not before.eviction:
            found += _victim(picture, pod)
            mates = list(picture.members[pod.gang].values())
            evictions.append((picture.now, pod, mates))
        if before and pod.lost and not before.lost:
            found += _lost_pod(picture, pod, history)
        if change.kind == "Job" and was:
            found += _successes(was, change.body)
        if change.kind == "Job" and not was:
            found += features.new_job(picture, change.body)
        if change.kind == "UsageRecord" and was:
            found += features.ledger_grows(was, change.body)
        if change.kind == "ResourceClaim" and _devices(change.body) and not _devices(was):
            found += _device_capacity(picture, change.body)
        findings += [Finding(rule, picture.now, *rest) for rule, *rest in found]
    findings += [Finding(rule, picture.now, evidence) for rule, evidence in features.usage(picture)]
    findings += _torn_gangs(picture, evictions, history)
    findings += _writes_without_the_lease(history)
    return sorted(findings, key=lambda finding: finding.at), picture


def _node_room(picture, pod, history):
    residents = [p for p in picture.pods.values() if p.node == pod.node and p.occupies]
    room = dict.fromkeys(pod.requests, 0) | picture.allocatable(pod.node)
    over = beyond(total(p.requests for p in residents), room)
    if not over or pod.foreign:
        return
    recently = picture.now - STALE_SECONDS
    seen = [p for p in residents if not (p.foreign and picture.bound_at[p.uid] > recently)]
    # Nodes move between shards, so a late bind by either scheduler can fill one.
    excuse = _thawed(history, picture.now, "batch", "agent")
    if not beyond(total(p.requests for p in seen), room):
        excuse = "a race with kube-scheduler"
    names = ", ".join(sorted(p.key for p in residents))
    yield "node room", f"{pod.key} takes {pod.node} to {over}, with {names}", excuse


def _gang_minimum(picture, pod, history):
    if pod.labels.get(NEVER_FITS):
        yield "gang minimum", f"{pod.key} was bound, but its gang can never start"
        return
    minimum = picture.group_spec(pod)["minMember"]
    members = [
        p for p in picture.members[pod.gang].values() if p.succeeded or picture.lately_alive(p)
    ]
    if minimum == 1 or any(p.node and p.uid != pod.uid for p in members):
        return
    if len(members) < minimum:
        yield "gang minimum", f"{pod.key} was bound with {len(members)} of {minimum} members"
    others = [p for p in picture.pods.values() if p.occupies and not p.foreign and p is not pod]
    places = 0
    for node in (name for name in picture.known["Node"] if not picture.is_closed(name)):
        free = picture.allocatable(node) - total(p.requests for p in others if p.node == node)
        places += min(free[name] // amount for name, amount in pod.requests.items())
    if places < minimum:
        # The room of a member whose bind was refused is given back.
        paths = {"/api/v1/namespaces/{}/pods/{}/binding".format(*p.key.split("/")) for p in members}
        refused = any(w.path in paths and w.status >= 400 for w in history.writes)
        evidence = f"{pod.key} was bound first, with room for {places} of {minimum} members"
        yield "gang minimum", evidence, "a failed bind" * refused


def _capability(picture, pod, history):
    for kind, key in picture.queues_of(pod):
        limit = picture.capability(kind, key)
        limit = {name: limit[name] for name in limit if name in picture.charge(pod)}
        payers = [
            p for p in picture.pods.values() if p.active and (kind, key) in picture.queues_of(p)
        ]
        if over := beyond(total(map(picture.charge, payers)), limit):
            # Nothing records the parent of a queue that is gone.
            traceable = [
                p
                for p in payers
                if (leaf := picture.queues_of(p)[0]) == (kind, key)
                or not picture.lately_missing(*leaf)
            ]
            excuse = _thawed(history, picture.now, "batch")
            if not beyond(total(map(picture.charge, traceable)), limit):
                excuse = "pods of a deleted queue"
            names = ", ".join(sorted(p.key for p in payers))
            yield "capability", f"{pod.key} takes {kind} {key} to {over}, with {names}", excuse


def _topology(picture, pod, _):
    spec = picture.group_spec(pod)
    members = [p for p in picture.members[pod.gang].values() if p.active]
    scopes = [(spec.get("networkTopology"), members)]
    for policy in spec.get("subGroupPolicy", ()):
        keys = policy["matchLabelKeys"]
        mates = [p for p in members if all(p.labels[key] == pod.labels[key] for key in keys)]
        scopes.append((policy.get("networkTopology"), mates))
    for limit, pods in scopes:
        if not limit or limit["mode"] != "hard":
            continue
        tier, nodes = limit["highestTierAllowed"], {p.node for p in pods}
        allowed = [n for n, h in picture.known["HyperNode"].items() if h["spec"]["tier"] <= tier]
        domains = [picture.nodes_under(name) for name in allowed]
        if not any(nodes <= domain for domain in domains):
            standing = {node for node in nodes if not picture.lately_missing("Node", node)}
            excuse = "pods of a deleted node" * any(standing <= domain for domain in domains)
            yield "topology", f"{pod.key} spreads a tier-{tier} group over {sorted(nodes)}", excuse


def _supplies(picture, pod, _):
    claims = picture.claims_of(pod)
    if len(claims) < len(pod.body["spec"].get("resourceClaims", ())):
        yield "devices", f"{pod.key} was bound before its claim existed"
    for claim in claims:
        consumers = [each["uid"] for each in claim["status"].get("reservedFor", ())]
        if pod.uid not in consumers or {d["pool"] for d in _devices(claim)} != {pod.node}:
            yield "devices", f"{pod.key} is on {pod.node}, but its claim has {claim['status']}"
    for volume in pod.body["spec"].get("volumes", ()):
        if "ephemeral" in volume:
            claim = picture.known["PersistentVolumeClaim"].get(f"{pod.key}-{volume['name']}")
            disk = claim and picture.known["PersistentVolume"].get(claim["spec"].get("volumeName"))
            terms = disk["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"] if disk else []
            if not any(pod.node in term["matchExpressions"][0]["values"] for term in terms):
                yield "volumes", f"{pod.key} is on {pod.node}, where it has no volume"


_AT_A_BIND = (
    *(_node_room, _gang_minimum, _capability, _topology, _supplies),
    *(features.vgpu_cards, features.open_node),
)


def _devices(claim):
    return claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", ())


def _device_capacity(picture, claim):
    for pool, name in {(given["pool"], given["device"]) for given in _devices(claim)}:
        devices = picture.known["ResourceSlice"][pool]["spec"]["devices"]
        (device,) = (each for each in devices if each["name"] == name)
        capacity = amounts({key: each["value"] for key, each in device["capacity"].items()})
        shares = [
            (key, amounts(given["consumedCapacity"]) if "consumedCapacity" in given else capacity)
            for key, other in picture.live["ResourceClaim"].items()
            for given in _devices(other)
            if (given["pool"], given["device"]) == (pool, name)
        ]
        if over := beyond(total(share for _, share in shares), capacity):
            yield "devices", f"{pool}/{name} gives {over} to {[key for key, _ in shares]}"


def _victim(picture, pod):
    reason = _REASONS.match(pod.eviction)
    if pod.foreign or pod.agent:
        yield "eviction", f"{pod.key} is not the batch scheduler's, but: {pod.eviction}"
    elif evacuated := _EVACUATION.match(pod.eviction):
        yield from features.evacuation(picture, pod, evacuated["node"])
    elif pod.eviction.startswith("reached its time limit"):
        yield from features.time_limit(picture, pod)
    elif pod.annotations.get("volcano.sh/preemptable") == "false" and not _after_a_loss(pod):
        yield "eviction", f"{pod.key} may not be evicted, but was: {pod.eviction}"
    elif not reason:
        yield "eviction", f"{pod.key} was evicted for no known reason: {pod.eviction}"
    elif claimant := _claimant(picture, reason["kind"], reason["key"]):
        mine, theirs = (p.body["spec"]["priority"] for p in (pod, claimant))
        neighbours = picture.queues_of(pod) == picture.queues_of(claimant)
        if claimant.labels.get(NEVER_FITS):
            yield "eviction", f"{pod.key} went for a gang that can never start: {pod.eviction}"
        elif neighbours and "its priority" in pod.eviction and mine >= theirs:
            yield "eviction", f"{pod.key} has priority {mine}, but: {pod.eviction}"


def _after_a_loss(pod):
    """The survivors of a lost node can do no work, so nothing shields them."""
    return pod.eviction.startswith("its gang stayed below") and "lost pod" in pod.eviction


def _claimant(picture, kind, key):
    """A pod of the gang that an eviction names. One with no PodGroup goes by its pod's name."""
    members = (p for gang in picture.members.values() for p in gang.values())
    return next((p for p in members if key == (p.key if kind == "pod" else p.gang)), None)


def _lost_pod(picture, pod, history):
    """The scheduler reads the node just before it gives a pod up, so no stale watch excuses it."""
    now, outages = picture.now, picture.outages[pod.node]
    if not any(
        since + NODE_LOST_SECONDS <= now <= until + _SLOW_WRITE_SECONDS
        for since, until in outages.items()
    ):
        evidence = f"{pod.key} was given up, but the outages of {pod.node} are {outages}"
        yield "lost node", evidence, _thawed(history, now, "batch")


def _successes(was, job):
    """Only a restart undoes a success that a Job has counted, even if the pod is deleted."""
    old, new = was.get("status", {}), job.get("status", {})
    same_run = all(old.get(field, 0) == new.get(field, 0) for field in ("version", "retryCount"))
    going_on = all(s.get("state", {}).get("phase") in ("Pending", "Running") for s in (old, new))
    if same_run and going_on and (left := new.get("succeeded", 0)) < old.get("succeeded", 0):
        evidence = f"Job {key_of(job)} had {old['succeeded']} successes, and now has {left}"
        by_old_release = "ledger" in new and "succeeded" not in new["ledger"]
        yield "success", evidence, "release 0.1.0 records no successes" * by_old_release


def _torn_gangs(picture, evictions, history):
    """The evictions of one plan are sent together, so a survivor soon shows."""
    for at, victim, mates in evictions:
        if victim.eviction.startswith("its gang stayed below"):
            continue  # It was torn before.
        if _EVACUATION.match(victim.eviction) and "maintenance" not in victim.eviction:
            continue  # A member on an unfit node goes alone.
        fates = [picture.members[victim.gang][mate.uid] for mate in mates if mate.active]
        spared = [p for p in fates if not p.eviction]
        survivors = [
            p
            for p in spared
            if picture.stopped_at.get(p.uid, picture.now) > at + _IN_FLIGHT_SECONDS
        ]
        minimum = picture.group_spec(victim)["minMember"]
        done = sum(mate.succeeded for mate in mates)
        if survivors and len(spared) + done < minimum:
            window = (at - STALE_SECONDS / 4, at + _IN_FLIGHT_SECONDS)
            cut = any(
                t.replica.startswith("batch") and t.touches(*window) for t in history.troubles
            )
            evidence = f"{victim.key} went, and left {len(spared)} of {minimum}: {victim.eviction}"
            yield Finding("eviction", at, evidence, "a plan that a fault cut short" * cut)


def _writes_without_the_lease(history):
    holders = {}
    for write in sorted(w for w in history.writes if w.role not in history.leaderless_roles):
        if "/leases" in write.path:
            if 200 <= write.status < 300:
                holders[write.role] = write.replica
        elif "/events" not in write.path and holders.get(write.role) != write.replica:
            evidence = f"{write.replica} does not lead, but sent {write.method} {write.path}"
            excuse = _thawed(history, write.at, write.replica)
            yield Finding("one writer", write.at, evidence, excuse)


def _thawed(history, at, *senders):
    """A sender is a replica, or a role, with which the names of its replicas begin."""
    freezes = [t for t in history.troubles if t.fault == "freeze"]
    thaws = [t.ended for t in freezes if t.replica.startswith(senders)]
    woke = any(0 <= at - thaw <= _IN_FLIGHT_SECONDS for thaw in thaws)
    return "in flight when its process was frozen" * woke
