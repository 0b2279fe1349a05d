"""The cluster at one point of a history, counted from the objects alone."""

import re
from collections import Counter, defaultdict
from datetime import datetime
from fractions import Fraction
from functools import reduce
from itertools import takewhile
from operator import or_

from tests.soak.checker.history import key_of

STALE_SECONDS = 40
"""How far a scheduler's picture may lag: a silent watch, an outage, and the list after it."""
NODE_LOST_SECONDS = 4
NEVER_FITS = "soak/never-fits"
GPU = "nvidia.com/gpu"
MODEL = "nvidia.com/gpu.product"
GPU_FAULT = "GpuMemWatch"

_UNITS = {"": 1, "m": Fraction(1, 1000), "k": 10**3, "M": 10**6, "G": 10**9}
_UNITS |= {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}


def amounts(quantities):
    parts = {name: re.fullmatch(r"([\d.]+)(\D*)", str(q)) for name, q in quantities.items()}
    return Counter({name: Fraction(m[1]) * _UNITS[m[2]] for name, m in parts.items()})


def has_gpu_fault(node):
    conditions = node["status"].get("conditions", ())
    return any((each["type"], each["status"]) == (GPU_FAULT, "True") for each in conditions)


def in_maintenance(node, at=None):
    """Whether the node's one window is open at that time, or else whether it has one."""
    if not (window := node["metadata"].get("annotations", {}).get("volcano.sh/maintenance")):
        return False
    start, end = (datetime.fromisoformat(each).timestamp() for each in window.split("/"))
    return at is None or start <= at < end - STALE_SECONDS


class Pod:
    def __init__(self, body):
        metadata, spec, status = body["metadata"], body["spec"], body.get("status", {})
        self.body, self.key, self.uid = body, key_of(body), metadata["uid"]
        self.namespace = metadata["namespace"]
        self.labels = metadata.get("labels", {})
        self.annotations = metadata.get("annotations", {})
        self.node = spec.get("nodeName")
        self.foreign = spec["schedulerName"] == "default-scheduler"
        self.agent = spec["schedulerName"] == "volcano-py-agent"
        self.succeeded = status.get("phase") == "Succeeded"
        self.ended = status.get("phase") in ("Succeeded", "Failed")
        self.leaving = "deletionTimestamp" in metadata
        self.occupies = bool(self.node) and not self.ended
        self.conditions = {each["type"]: each for each in status.get("conditions", ())}
        bound = self.node and self.conditions.get("PodScheduled", {}).get("lastTransitionTime")
        start = bound or status.get("startTime")
        self.started = start and datetime.fromisoformat(start).timestamp()
        self.node_down = self.conditions.get("volcano.sh/NodeDown", {})
        self.lost = self.node_down.get("reason") == "NodeLost"
        self.active = self.occupies and not self.leaving and not self.lost
        disruption = self.conditions.get("DisruptionTarget", {})
        evicted = disruption.get("reason") == "PreemptionByScheduler"
        self.eviction = disruption["message"] if evicted and disruption["status"] == "True" else ""
        owners = [f"podgroup-{owner['uid']}" for owner in metadata.get("ownerReferences", ())]
        group = self.annotations.get("scheduling.k8s.io/group-name", *owners[:1] or [self.uid])
        self.gang = f"{self.namespace}/{group}"

    @property
    def requests(self):
        (container,) = self.body["spec"]["containers"]
        return amounts(container["resources"].get("requests", {}) | {"pods": 1})


class Picture:
    """`known` has each object's last version, also after its deletion.

    A scheduler's watch may lag, so it is held to the most lenient of an object's `lately` versions.
    """

    def __init__(self):
        self.now = 0.0
        self.live = defaultdict(dict)
        self.known = defaultdict(dict)
        self.missing_until = {}
        """By kind and key, when a deleted object came back."""
        self.creations = Counter()
        self._replaced = defaultdict(list)
        """By kind and key, each earlier version of a node or queue, with when it was replaced."""
        self.pods = {}
        self.members = defaultdict(dict)
        """By gang and UID, also those that are gone."""
        self.bound_at = {}
        self.stopped_at = {}
        """By UID, when a pod ended or its deletion began."""
        self.freed_at = {}
        """By UID, when a pod ended, was lost or was gone."""
        self.outages = defaultdict(dict)
        """By node, and the time of its NoExecute taint `unreachable`, when that was lifted."""

    def apply(self, change):
        """For a pod, give it as it was and as it is."""
        self.now = max(self.now, change.at)
        kind, key = change.kind, key_of(change.body)
        if kind in ("Node", "Queue") and key in self.known[kind]:
            self._replaced[kind, key].append((self.now, self.known[kind][key]))
        self.creations[kind, key] += key not in self.live[kind]
        self.known[kind][key] = change.body
        if change.deleted:
            self.live[kind].pop(key, None)
            self.missing_until[kind, key] = float("inf")
        else:
            if key not in self.live[kind] and (kind, key) in self.missing_until:
                self.missing_until[kind, key] = self.now
            self.live[kind][key] = change.body
        if kind == "Node":
            self._note_outage(key, change.body)
        if kind != "Pod":
            return None, None
        pod = Pod(change.body)
        pod.leaving |= change.deleted
        pod.active &= not change.deleted
        before = self.pods.pop(pod.uid, None)
        self.members[pod.gang][pod.uid] = pod
        if not change.deleted:
            self.pods[pod.uid] = pod
        if pod.node:
            self.bound_at.setdefault(pod.uid, self.now)
        if pod.ended or pod.leaving:
            self.stopped_at.setdefault(pod.uid, self.now)
        if pod.ended or pod.lost or change.deleted:
            self.freed_at.setdefault(pod.uid, self.now)
        return before, pod

    def _note_outage(self, name, node):
        outages = self.outages[name]
        outages |= {since: min(until, self.now) for since, until in outages.items()}
        for taint in node.get("spec", {}).get("taints", ()):
            if (taint["key"], taint["effect"]) == ("node.kubernetes.io/unreachable", "NoExecute"):
                outages[datetime.fromisoformat(taint["timeAdded"]).timestamp()] = float("inf")

    def lately(self, kind, key):
        earlier, since = reversed(self._replaced[kind, key]), self.now - STALE_SECONDS
        recent = takewhile(lambda replaced: replaced[0] > since, earlier)
        return [self.known[kind][key], *(body for _, body in recent)]

    def lately_missing(self, kind, key):
        return self.missing_until.get((kind, key), 0) > self.now - STALE_SECONDS

    def lately_alive(self, pod):
        return self.stopped_at.get(pod.uid, self.now) > self.now - STALE_SECONDS

    def allocatable(self, node):
        sizes = (amounts(body["status"]["allocatable"]) for body in self.lately("Node", node))
        return reduce(or_, sizes)

    def capability(self, kind, key):
        limits = [amounts(body["spec"].get("capability", {})) for body in self.lately(kind, key)]
        always = [name for name in limits[0] if all(name in limit for limit in limits)]
        return {name: max(limit[name] for limit in limits) for name in always}

    def is_closed(self, node):
        versions = self.lately("Node", node)
        return all(has_gpu_fault(body) or in_maintenance(body, self.now) for body in versions)

    def group_spec(self, pod):
        """An automatic group's object is written late, so the soak's pods repeat its spec."""
        if not pod.gang.startswith(f"{pod.namespace}/podgroup-") and (
            group := self.known["PodGroup"].get(pod.gang)
        ):
            return group["spec"]
        return {
            "minMember": int(pod.annotations.get("soak/min-member", 1)),
            "queue": pod.annotations.get("scheduling.volcano.sh/queue-name", "default"),
        }

    def queues_of(self, pod):
        """The kind and key of its queue and of each ancestor, upwards."""
        if pod.foreign or pod.agent:
            return []
        name, lineage = self.group_spec(pod)["queue"], []
        if name.startswith("namespace/"):
            name = name.removeprefix("namespace/")
            while not name.startswith("cluster/"):
                lineage.append(("NamespaceQueue", f"{pod.namespace}/{name}"))
                name = self.known["NamespaceQueue"][lineage[-1][1]]["spec"]["parent"]
            name = name.removeprefix("cluster/")
        while name and name != "root":
            lineage.append(("Queue", name))
            name = self.known["Queue"][name]["spec"].get("parent")
        return lineage

    def claims_of(self, pod):
        named = pod.body["status"].get("resourceClaimStatuses", ())
        keys = [f"{pod.namespace}/{entry['resourceClaimName']}" for entry in named]
        return [self.known["ResourceClaim"][key] for key in keys]

    def charge(self, pod):
        """What it costs its queues."""
        total = pod.requests
        if total[GPU] and (model := self.known["Node"][pod.node]["metadata"]["labels"].get(MODEL)):
            total[f"accelerator/{model}"] = total[GPU]
        for claim in self.claims_of(pod):
            for request in claim["spec"]["devices"]["requests"]:
                exactly = request["exactly"]
                total[f"deviceclass/{exactly['deviceClassName']}"] += exactly["count"]
        return total

    def nodes_under(self, name):
        found = set()
        for member in self.known["HyperNode"][name]["spec"]["members"]:
            child = member["selector"]["exactMatch"]["name"]
            found |= {child} if member["type"] == "Node" else self.nodes_under(child)
        return found


def total(counters):
    return sum(counters, Counter())


def beyond(used, limit):
    """Say in which of the limited resources `used` is over."""
    over = [name for name in limit if used[name] > limit[name]]
    return ", ".join(f"{float(used[name]):g} of {float(limit[name]):g} {name}" for name in over)
