"""Sim's steps for volumes: the real commits, and a volume controller that acts when told."""

import asyncio

from tests import storage_manifests as make
from volcano_py.api.base import split_key
from volcano_py.api.storage import SELECTED_NODE, VOLUME, VOLUME_CLAIM
from volcano_py.cluster.supplies.volumes.supply import Choice
from volcano_py.kube.writer import Lane
from volcano_py.runtime.binding.commits import Commits
from volcano_py.testing import NAMESPACE


class VolumeSteps:
    def _start_commits(self):
        self._callbacks = []
        self.lane = Lane("bind", workers=1)
        self.commits = Commits(
            self.lane,
            {Choice: self},
            self._bind_and_evict,
            self._callbacks.append,
            lambda: self.now,
        )

    def _advance_commits(self):
        """Say whether anything happened."""
        self.now += 0.25
        before = self.bound()
        self.commits.review(self.cluster)
        return self.send_writes() or self.bound() != before

    def send_writes(self):
        async def send():
            while self.lane._ready:
                await self.lane._send(*self.lane._ready.popitem(last=False))

        busy = bool(self.lane._ready)
        if busy:
            asyncio.run(send())
        while self._callbacks:
            self._callbacks.pop(0)(self.cluster)
        return busy

    def add_bound(self, name, mode=make.RWO, **volume):
        self.add(make.volume(name, mode=mode, **volume), make.claim(name, mode=mode))
        self.bind_claim(name, name)

    def bind_claim(self, name, volume):
        done = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        uid = self.get(VOLUME_CLAIM, name)["metadata"]["uid"]
        reference, bound = {"namespace": NAMESPACE, "name": name, "uid": uid}, {"phase": "Bound"}
        self.patch(VOLUME, volume, spec={"claimRef": reference}, status=bound)
        self.patch(VOLUME_CLAIM, name, metadata=done, spec={"volumeName": volume}, status=bound)

    def provision(self, name, **volume):
        self.add(make.volume(f"for-{name}", **volume or {"host": self.selected(name)}))
        self.bind_claim(name, f"for-{name}")

    def bind_promised(self):
        """Give the volume that each claim gets."""
        promised = {
            body["spec"]["claimRef"]["name"]: name
            for (kind, name), body in self.objects.items()
            if kind is VOLUME and "claimRef" in body["spec"]
        }
        for name, volume in promised.items():
            self.bind_claim(name, volume)
        return promised

    def selected(self, name):
        return self.get(VOLUME_CLAIM, name)["metadata"].get("annotations", {}).get(SELECTED_NODE)

    # The preparer's part

    async def write(self, choice):
        namespace, name = split_key(choice.claim)
        if errors := self.refused_writes.get(name):
            raise errors.pop(0)
        self._show(choice, {"namespace": namespace, "name": name}, choice.node)

    async def undo(self, choice):
        if self.get(VOLUME_CLAIM, choice.claim)["status"]["phase"] == "Pending":
            self._show(choice, None, None)

    def _show(self, choice, reference, node):
        if not choice.volume:
            self.patch(VOLUME_CLAIM, choice.claim, metadata={"annotations": {SELECTED_NODE: node}})
        elif (VOLUME, choice.volume) in self.objects:
            self.patch(VOLUME, choice.volume, spec={"claimRef": reference})
