"""An untidy cluster, as objects: fat nodes that keep changing, fat pods, and a varied backlog."""

import itertools
from collections.abc import Iterator
from random import Random

from volcano_py.api import keys
from volcano_py.api.base import Json
from volcano_py.sandbox import manifests

NAMESPACE = "default"
HOST = "kubernetes.io/hostname"
_IMAGES = [f"registry.example.com/team/image-{number}:1" for number in range(200)]


def _apart(app: str) -> Json:
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": app}}}
    return {
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    }


def _spread(app: str) -> Json:
    rule = {"maxSkew": 3, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [rule | {"labelSelector": {"matchLabels": {"app": app}}}]}


class UntidyCluster:
    """For each node: ten running pods and two waiting gangs. Every GPU is taken, but not CPU.

    At 5,000 nodes the gangs have 2,000 sizes and 200 queues. Pods name `scheduler`.
    """

    def __init__(self, nodes: int, scheduler: str = manifests.VOLCANO_PY) -> None:
        self.size = nodes
        self._scheduler = scheduler
        self._random = Random(0)
        self._queues = [f"queue-{number}" for number in range(max(nodes // 25, 1))]
        self._edits = itertools.count()
        self._fresh = itertools.count()
        self._spare_is_there = False

    def objects(self) -> Iterator[Json]:
        """All that is there at the start."""
        for name in ("default", *self._queues):
            yield {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue"} | {
                "metadata": {"name": name},
                "spec": {},
            }
        yield from map(self.node, range(self.size))
        yield from map(self._running, range(10 * self.size))
        for number in range(2 * self.size):
            yield from self._waiting(number)

    def node(self, number: int, edit: int = 0) -> Json:
        labels = {f"example.com/label-{n}": f"value-{(number + n) % 7}" for n in range(57)}
        labels |= {"zone": f"zone-{number % 3}", "example.com/checked": str(edit)}
        node = manifests.node(f"node-{number:05}", gpus=8 if number < self.size else 0)
        node["metadata"]["labels"] |= labels
        images = [*Random(number).sample(_IMAGES, 49), f"registry.example.com/pulled:{edit}"]
        node["status"]["images"] = [{"names": [name], "sizeBytes": 2 << 30} for name in images]
        return node

    def changed_nodes(self) -> list[Json]:
        """One second's worth: ten nodes have a new label and a new image."""
        numbers = self._random.sample(range(self.size), min(10, self.size))
        return [self.node(number, 1 + next(self._edits)) for number in numbers]

    def spare_node(self) -> tuple[Json, bool]:
        """A node with no GPUs, and whether it now comes or goes."""
        self._spare_is_there = not self._spare_is_there
        node = self.node(self.size)
        node["spec"] = {"taints": [{"key": "example.com/starting", "effect": "NoSchedule"}]}
        return node, self._spare_is_there

    def fitting_pod(self) -> Json:
        number = next(self._fresh)
        return self._pod(f"fits-{number:06}", "fits", number, cpu=f"{100 + number % 20}m")

    def _running(self, number: int) -> Json:
        app, slot = f"service-{number // 10 // 20}-{number % 10}", number % 10
        rules = _apart(app) if slot == 8 else _spread(app) if slot == 9 else {}
        node = f"node-{number // 10:05}"
        return self._pod(
            f"runs-{number}", app, number, cpu=2, gpus=int(slot < 8), nodeName=node, **rules
        )

    def _waiting(self, number: int) -> Iterator[Json]:
        name, size = f"gang-{number}", number % max(2 * self.size // 5, 1)
        amounts: Json = {"cpu": f"{1000 + size}m", "gpus": (1, 2, 4, 8)[size % 4]}
        if number % 20 == 0:
            amounts["gpus"] = 9  # No node has so many.
        elif number % 10 == 1:
            amounts |= _apart(name)
        elif number % 20 == 2:
            amounts |= _spread(name)
        queue = self._queues[number % len(self._queues)]
        yield manifests.pod_group(name, 2, namespace=NAMESPACE, queue=queue)
        for index in range(2):
            yield self._pod(f"{name}-{index}", name, size, group=name, **amounts)

    def _pod(self, name: str, app: str, number: int, **options: object) -> Json:
        labels = {"app": app, **{f"example.com/tag-{n}": "value" for n in range(8)}}
        pod = manifests.pod(name, scheduler=self._scheduler, labels=labels, **options)  # type: ignore[arg-type]
        notes = {f"example.com/note-{n}": "x" * 100 for n in range(5)}
        notes[keys.QUEUE_NAME] = self._queues[number // 10 % len(self._queues)]
        pod["metadata"]["annotations"] = notes | pod["metadata"].get("annotations", {})
        pod["metadata"]["namespace"] = NAMESPACE
        pod["spec"]["containers"][0] |= {
            "image": _IMAGES[number % 20],
            "env": [{"name": f"SETTING_{n}", "value": "y" * 40} for n in range(20)],
        }
        return pod
