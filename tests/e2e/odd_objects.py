"""A seeded generator of odd objects, of every kind that we watch. The API server judges them.

They refer to one another by a few shared names, so they meet. None tolerates the taint `sound`
or sets memory aside, so a pod that asks only for memory on such a node must still be bound.
"""

import itertools
from random import Random

from tests.job_manifests import job, task
from volcano_py.api import keys
from volcano_py.api.coscheduling import COSCHEDULING_LABEL
from volcano_py.sandbox import devices
from volcano_py.sandbox.manifests import GPU, node, pod, pod_group

TEXTS = [
    *("", " ", "0", "-1", "1e999", "nan", "9" * 400, "2147483648", "true", "null", "1h", "-5m"),
    *("../../x", "a/b", "%2F?x#y", "{{x}}", "%s", "\n", "\x00", "é\u202e😀", "٣", "x" * 5000),
]
AMOUNTS = ["0", "1", "1", "2", "8", "1000", "1e18", "8Ei", "9" * 30]
COUNTS = [0, 1, 1, 2, 3, 1000, 2**31 - 1]
TIMES = ["0001-01-01T00:00:01Z", "1970-01-01T00:00:00Z", "9999-12-31T23:59:59Z"]
LABELS = ["zone", "app", "kubernetes.io/hostname", "k" * 63]
ANNOTATIONS = sorted(
    value for value in vars(keys).values() if isinstance(value, str) and "volcano.sh/" in value
)
_STORAGE = "storage.k8s.io/v1"
_VOLCANO = "scheduling.volcano.sh/v1beta1"


def typed(api_version, kind, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {}, **fields}


class OddObjects:
    def __init__(self, seed):
        self._random = Random(seed)
        self._pick = self._random.choice

    def __iter__(self):
        """Round after round of all kinds, without end. The objects of round N are named odd-N."""
        makers = [getattr(self, name) for name in dir(self) if name.startswith("make_")]
        for self._round in itertools.count():
            for make in makers:
                yield self._with_metadata(make(), f"odd-{self._round}")
            for number in range(10):
                yield self._with_metadata(self.make_pod(), f"odd-{self._round}-{number}")

    def _with_metadata(self, manifest, name):
        pick, given = self._pick, manifest["metadata"]
        notes = {pick(ANNOTATIONS): pick([self._name(), *TEXTS]) for _ in range(pick([0, 0, 3]))}
        metadata = {
            "name": name,
            "labels": given.get("labels", {}) | {pick(LABELS[:2]): pick(["", "a", "1"])},
            "annotations": given.get("annotations", {}) | notes,
        }
        if self._random.random() < 0.2:
            # Of a kind that does not exist, so the garbage collector leaves the object alone.
            owner = {"apiVersion": "example.com/v1", "kind": "Owner", "controller": True}
            metadata["ownerReferences"] = [owner | {"name": self._text(), "uid": self._text()}]
        return manifest | {"metadata": metadata}

    def _name(self):
        return f"odd-{self._random.randrange(self._round + 2)}"

    def _text(self):
        return self._pick(TEXTS[1:])

    def _some(self, **fields):
        return {name: value for name, value in fields.items() if self._random.random() < 0.3}

    def _amounts(self):
        names = self._random.sample(["cpu", GPU, "example.com/x"], self._pick([0, 1, 1, 3]))
        return {name: self._pick(AMOUNTS) for name in names}

    def _expressions(self):
        operator = self._pick(["In", "NotIn", "Exists", "DoesNotExist"])
        values = ["a", "", "a"] if "In" in operator else []
        one = {"key": self._pick(LABELS), "operator": operator, "values": values}
        return {"matchExpressions": [one] * self._pick([0, 1, 1, 300])}

    def _topology(self):
        return {"mode": self._pick(["hard", "soft"]), "highestTierAllowed": self._pick(COUNTS)}

    def _workload(self, api_version, kind, restart="Always", **spec):
        labels = {"workload": f"{kind}-{self._round}"}
        pod_spec = pod("", cpu=1, restartPolicy=restart, nodeSelector={"zone": "none"})["spec"]
        template = {"metadata": {"labels": labels}, "spec": pod_spec}
        selector = {} if kind == "Job" else {"selector": {"matchLabels": labels}}
        return typed(api_version, kind, spec={"template": template, **selector, **spec})

    def make_pod(self):
        pick, required = self._pick, "requiredDuringSchedulingIgnoredDuringExecution"
        term = {"topologyKey": pick(LABELS), "labelSelector": self._expressions()}
        spread = term | {"maxSkew": pick(COUNTS[1:]), "whenUnsatisfiable": "DoNotSchedule"}
        affinity = self._some(
            podAffinity={required: [term]},
            podAntiAffinity={required: [term] * pick([1, 100])},
            nodeAffinity={required: {"nodeSelectorTerms": [self._expressions()]}},
        )
        needs = [
            {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": claim}}]}
            for claim in (self._name(), self._text())
        ]
        needs += [devices.using(self._name()), devices.using(template=self._name())]
        return pod(
            "",
            resources=self._amounts(),
            group=pick(["", "", "", self._name(), self._name(), self._text()]),
            labels=pick([{}, {}, {}, {COSCHEDULING_LABEL: self._name()}]),
            scheduler=pick(["volcano-py", "volcano-py", "volcano-py-agent", "another"]),
            **pick([{}, {}, {}, {"nodeName": self._name()}, *needs]),
            **self._some(
                affinity=affinity,
                topologySpreadConstraints=[spread],
                activeDeadlineSeconds=pick(COUNTS[1:]),
                terminationGracePeriodSeconds=pick([0, 2**62]),
                tolerations=[{"key": "odd", "operator": "Exists"}],
            ),
        )

    def make_node(self):
        taint = {"key": "odd", "effect": "NoExecute", "timeAdded": self._pick(TIMES)}
        spec = self._some(taints=[taint], unschedulable=True)
        return node("", pods=self._pick(COUNTS), resources=self._amounts(), **spec)

    def make_pod_group(self):
        policy = {"name": "s", "subGroupSize": self._pick(COUNTS[1:]), "matchLabelKeys": ["app"]}
        spec = self._some(
            queue=self._name(),
            priorityClassName=self._name(),
            minResources=self._amounts(),
            minTaskMember={self._text(): self._pick(COUNTS)},
            networkTopology=self._topology(),
            subGroupPolicy=[policy | {"labelSelector": self._expressions()}],
        )
        return pod_group("", self._pick(COUNTS), **spec)

    def make_coscheduling_group(self):
        spec = {"minMember": self._pick([-1, *COUNTS]), "minResources": self._amounts()}
        return typed("scheduling.x-k8s.io/v1alpha1", "PodGroup", spec=spec)

    def make_queue(self):
        amounts = self._amounts()
        spec = self._some(
            parent=self._name(),
            weight=self._pick(COUNTS[1:]),
            priority=self._pick(COUNTS),
            capability=amounts,
            deserved=amounts,
            dequeueStrategy="fifo",
        )
        return typed(_VOLCANO, "Queue", spec=spec)

    def make_namespace_queue(self):
        parent = self._pick([self._name(), f"cluster/{self._name()}", self._text()[:200]])
        spec = {"parent": parent, "capability": self._amounts()}
        return typed(_VOLCANO, "NamespaceQueue", spec=spec)

    def make_job(self):
        container = self._some(resources={"limits": self._amounts()}, env=self._text())
        worker = task(replicas=self._pick([0, 1, 2]), container=container)
        spec = self._some(
            queue=self._name(),
            maxRetry=self._pick(COUNTS),
            ttlSecondsAfterFinished=self._pick(COUNTS),
            plugins={self._pick(["svc", "env", "pytorch", "mpi"]): [self._text()]},
            volumes=[{"mountPath": "/v", "volumeClaimName": self._text()[:200]}],
        )
        return job(worker, **spec)

    def make_command(self):
        kinds = [("batch.volcano.sh/v1alpha1", "Job"), (_VOLCANO, "Queue")]
        target = dict(zip(("apiVersion", "kind"), self._pick(kinds), strict=True))
        target |= {"name": self._pick([self._name(), self._text()]), "uid": self._text()}
        action = self._pick(["AbortJob", "RestartJob", "CloseQueue", self._text()])
        return typed("bus.volcano.sh/v1alpha1", "Command", action=action, target=target)

    def make_hyper_node(self):
        members = [
            {"type": "HyperNode", "selector": {"exactMatch": {"name": self._name()}}},
            {"type": "Node", "selector": {"regexMatch": {"pattern": self._text()}}},
            {"type": "Node", "selector": {"labelMatch": self._expressions()}},
        ]
        spec = {"tier": self._pick(COUNTS), "members": self._random.choices(members, k=2)}
        return typed("topology.volcano.sh/v1alpha1", "HyperNode", spec=spec)

    def make_node_shard(self):
        spec = {"nodesDesired": [self._name(), self._text()]}
        return typed("shard.volcano.sh/v1alpha1", "NodeShard", spec=spec)

    def make_namespace(self):
        return typed("v1", "Namespace")

    def make_priority_class(self):
        value = self._pick([-(2**31), 0, 10**9])
        return typed("scheduling.k8s.io/v1", "PriorityClass", value=value)

    def make_resource_quota(self):
        spec = {"hard": {f"requests.example.com/{self._name()}": self._pick(AMOUNTS)}}
        return typed("v1", "ResourceQuota", spec=spec)

    def make_disruption_budget(self):
        limit = {
            self._pick(["minAvailable", "maxUnavailable"]): self._pick(["0%", "100%", *COUNTS])
        }
        spec = limit | self._some(selector=self._expressions())
        return typed("policy/v1", "PodDisruptionBudget", spec=spec)

    def make_batch_job(self):
        seconds = self._pick([0, 2**63 - 1])
        return self._workload("batch/v1", "Job", "Never", activeDeadlineSeconds=seconds)

    def make_replica_set(self):
        return self._workload("apps/v1", "ReplicaSet", replicas=self._pick([0, 1]))

    def make_stateful_set(self):
        return self._workload("apps/v1", "StatefulSet", replicas=self._pick([0, 1]))

    def make_daemon_set(self):
        return self._workload("apps/v1", "DaemonSet")

    def make_device_class(self):
        return devices.device_class("", self._pick(["true", "false", "1 / 0 == 1"]))

    def make_resource_slice(self):
        each = {"memory": self._pick(AMOUNTS), "model": self._text()[:20], "n": -(2**63)}
        return devices.gpu_slice(self._name(), self._pick([0, 1, 8]), **each)

    def _device_request(self):
        selectors = self._pick([[], ['device.attributes["x"].y == 1']])
        count = self._pick([None, 1, 2**62])
        return devices.request(count, *selectors, device_class=self._name())

    def make_resource_claim(self):
        return devices.claim("", self._device_request())

    def make_resource_claim_template(self):
        return devices.claim_template("", [self._device_request(), self._device_request()])

    def make_device_taint_rule(self):
        taint = {"key": "odd", "effect": "NoSchedule", "timeAdded": self._pick(TIMES)}
        spec = {"taint": taint, **self._some(deviceSelector={"pool": self._name()})}
        return typed("resource.k8s.io/v1alpha3", "DeviceTaintRule", spec=spec)

    def make_volume_claim(self):
        spec = {
            "accessModes": [self._pick(["ReadWriteOnce", "ReadWriteOncePod"])],
            "resources": {"requests": {"storage": self._pick(AMOUNTS[1:])}},
            "storageClassName": self._name(),
            **self._some(volumeName=self._text(), selector=self._expressions()),
        }
        return typed("v1", "PersistentVolumeClaim", spec=spec)

    def make_volume(self):
        spec = {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": self._pick(AMOUNTS[1:])},
            "storageClassName": self._name(),
            "csi": {"driver": self._name(), "volumeHandle": self._text()},
            **self._some(claimRef={"namespace": self._text(), "name": self._text()}),
        }
        return typed("v1", "PersistentVolume", spec=spec)

    def make_storage_class(self):
        mode = self._pick(["Immediate", "WaitForFirstConsumer"])
        return typed(_STORAGE, "StorageClass", provisioner=self._name(), volumeBindingMode=mode)

    def make_storage_capacity(self):
        fields = self._some(capacity=self._pick(AMOUNTS), nodeTopology=self._expressions())
        return typed(_STORAGE, "CSIStorageCapacity", storageClassName=self._name(), **fields)

    def make_csi_driver(self):
        return typed(_STORAGE, "CSIDriver", spec=self._some(storageCapacity=True))

    def make_csi_node(self):
        driver = {"name": self._name(), "nodeID": self._text()[:100]}
        driver |= self._some(allocatable={"count": self._pick(COUNTS)})
        return typed(_STORAGE, "CSINode", spec={"drivers": self._pick([None, [driver]])})

    def make_volume_attachment(self):
        source = {"persistentVolumeName": self._name()}
        spec = {"attacher": self._name(), "nodeName": self._name(), "source": source}
        return typed(_STORAGE, "VolumeAttachment", spec=spec)
