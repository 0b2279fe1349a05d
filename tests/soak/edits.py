"""Faults that are changes to the cluster: by an administrator, a monitor or a careless user."""

import time

from tests.e2e.harness import GPU, eventually
from tests.soak import work, world
from tests.soak.faults import Faults, ensure
from volcano_py.api import keys
from volcano_py.api.base import rfc3339


class Edits(Faults):
    """Each public method is a fault. What it leaves behind still lets all work fit."""

    def edit_quota(self, random):
        name = random.choice(list(world.LASTING_CAPABILITIES))
        with self._locks[name]:
            for gpus in (world.TIGHT_CAPABILITY, random.choice(world.LASTING_CAPABILITIES[name])):
                self._patch("queue", name, {"spec": {"capability": {GPU: gpus}}})
                time.sleep(random.uniform(1, 4))

    def resize_node(self, random):
        name = random.choice(world.RESIZABLE_NODES)
        with self._locks[name]:
            for gpus in (random.choice([0, 2]), random.choice([4, 8])):
                size = {"status": {"allocatable": {GPU: str(gpus)}}}
                self._patch("node", name, size, subresource="status")
                time.sleep(random.uniform(1, 4))

    def edit_config(self, random):
        """First a config that is wrong. A process would not start on that, so none is restarted."""
        text = world.scheduler_config(packing=random.choice([True, False]))
        for replica in self._fleet.of_role("batch"):
            with replica.lock:
                if replica.process.ready():
                    replica.process.configure("actions: [")
                    time.sleep(random.uniform(0, 3))
                replica.process.configure(text)

    def break_gpus(self, random):
        name = self._busy_node(random)
        with self._locks[name]:
            for status in ("True", "False"):
                fault = {"status": {"conditions": [world.gpu_fault(status, time.time())]}}
                self._patch("node", name, fault, subresource="status", strategic=True)
                time.sleep(random.uniform(2, 6))

    def service_node(self, random):
        name = self._busy_node(random)
        with self._locks[name]:
            start = time.time() + random.uniform(0, 4)
            window = f"{rfc3339(start)}/{rfc3339(start + 4)}"
            self._patch("node", name, {"metadata": {"annotations": {keys.MAINTENANCE: window}}})
            time.sleep(8)

    def submit_odd_pod(self, random):
        """No process may end or stall for it, and it must be told why it waits."""
        ensure(self._cluster, pod := work.odd_pod(f"odd-{random.randrange(10**9)}", random))
        time.sleep(random.uniform(2, 5))
        if random.random() < 0.8:
            path = self._cluster.path("pod", pod["metadata"]["name"])
            eventually(lambda: self._cluster.api.run(self._cluster.api.client.delete(path)) or True)

    def _patch(self, kind, name, patch, **options):
        """The webhook may be down."""
        eventually(lambda: self._cluster.patch(kind, name, patch, **options), seconds=300)


NAMES = tuple(name for each in (Faults, Edits) for name in vars(each) if not name.startswith("_"))
