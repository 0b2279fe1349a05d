"""Short histories for the soak's checker to judge."""

from collections import defaultdict

from tests.soak import world
from tests.soak.checker.history import Change, History, key_of
from tests.soak.checker.safety import replay
from volcano_py.sandbox import devices
from volcano_py.sandbox.manifests import pod, pod_group


class Story:
    """The soak's cluster, with a change every second."""

    def __init__(self):
        self.history = History()
        self.live = defaultdict(dict)
        for manifest in (*world.nodes(), *world.hyper_nodes(), *world.fittings(["a"])):
            self.put(manifest)
        for manifest in world.queues(["a"]):
            self.put(manifest)

    @property
    def now(self):
        return len(self.history.changes)

    def put(self, body, deleted=False):
        self.history.changes.append(Change(self.now, self.now, body["kind"], deleted, body))
        self.live[body["kind"]][key_of(body)] = body
        if deleted:
            del self.live[body["kind"]][key_of(body)]

    def amend(self, kind, key, part, **fields):
        body = self.live[kind][key]
        self.put(body | {part: body.get(part, {}) | fields})

    def gang(self, name, size, minimum=None, gpus=8, queue="serving", spec=(), **each):
        self.put(pod_group(name, minimum or size, namespace="a", queue=queue, **dict(spec)))
        for n in range(size):
            body = pod(f"{name}-{n}", namespace="a", group=name, gpus=gpus, priority=0, **each)
            self.put(body | {"metadata": body["metadata"] | {"uid": f"{name}-{n}"}, "status": {}})

    def edit(self, name, part, **fields):
        self.amend("Pod", f"a/{name}", part, **fields)

    def bind(self, gang, *nodes):
        for n, node in enumerate(nodes):
            self.edit(f"{gang}-{n}", "spec", nodeName=f"node-{node}")

    def evict(self, name, why="evicted for PodGroup a/other: it is within its share"):
        condition = {"type": "DisruptionTarget", "status": "True", "message": why}
        self.edit(name, "status", conditions=[condition | {"reason": "PreemptionByScheduler"}])
        self.edit(name, "metadata", deletionTimestamp="now")

    def claim(self, name, pool, count=1):
        """Make the claim that a pod names, with the first devices of `pool` and reserved for it."""
        given = [{"pool": pool, "device": f"gpu-{n}"} for n in range(count)]
        status = {"allocation": {"devices": {"results": given}}, "reservedFor": [{"uid": name}]}
        claim = world.in_namespace(devices.claim(name, devices.request(count)), "a")
        self.put(claim | {"status": status})
        self.edit(name, "status", resourceClaimStatuses=[{"resourceClaimName": name}])

    def wait(self, seconds):
        for _ in range(seconds):
            self.put(self.live["HyperNode"]["rack-0"])

    def recreate(self, kind, key):
        body = self.live[kind][key]
        self.put(body, deleted=True)
        self.put(body)

    def verdict(self):
        self.wait(5)
        return [(finding.rule, finding.excuse) for finding in replay(self.history)[0]]
