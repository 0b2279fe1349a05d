"""Runs the accounting's tracker beside a Sim, as the loop runs it beside the scheduler."""

from tests.unit.support.sim import Sim
from volcano_py.api.attempt import with_attempts
from volcano_py.api.base import rfc3339
from volcano_py.api.pod import POD
from volcano_py.runtime.accounting.charges import accelerator_shares
from volcano_py.runtime.accounting.tracker import Tracker
from volcano_py.runtime.binding.eviction_conditions import eviction_conditions

HOUR = 3600


class TrackedSim(Sim):
    def restart(self):
        """The new tracker gets the pods as a first list."""
        objects, self.objects = self.objects, {}
        super().restart()
        self.tracker, apply = Tracker(self.cluster), self.cluster.apply

        def apply_and_observe(change):
            apply(change)
            if change.kind is POD:
                self.tracker.observe(change, int(self.now))

        self.cluster.apply = apply_and_observe
        for (kind, key), body in objects.items():
            self._store(kind, key, body)
        self._recall_placed()

    def run(self, seconds=0):
        bound = super().run(seconds)
        list(self.tracker.settle())
        assert not self.cluster.faults.unreported
        return bound

    def exit(self, name, code=0):
        """End a pod as a kubelet does, with the time in its status."""
        state = {"terminated": {"exitCode": code, "finishedAt": rfc3339(self.now)}}
        containers = [{"name": "main", "state": state}]
        phase = "Failed" if code else "Succeeded"
        self.patch(POD, name, status={"phase": phase, "containerStatuses": containers})

    def disrupt(self, name, reason, message=""):
        target = {"type": "DisruptionTarget", "status": "True", "reason": reason}
        self.patch(POD, name, status={"conditions": [target | {"message": message}]})
        self.terminate(name)

    def hours(self):
        """All that has been metered, by account."""
        self.run()
        shares = accelerator_shares(self.cluster)
        return self.tracker.meter.bill(0, int(self.now), lambda queue: shares.get(queue, 0))

    def attempts(self, name):
        self.run()
        runs = (run for run in self.tracker.unsaved if run.gang.key == f"team/{name}")
        return with_attempts((), [run.attempt() for run in runs])

    def _carry_out(self, plan):
        for eviction in plan.evictions:
            conditions = eviction_conditions(eviction, self.now)
            self.patch(POD, eviction.pod, status={"conditions": conditions})
        super()._carry_out(plan)
