"""Runs one Job's state machine without an API server or a scheduler."""

import itertools
from dataclasses import replace

from tests.job_manifests import stored_job
from volcano_py.api.command import Command
from volcano_py.api.job import Job
from volcano_py.api.podgroup import PodGroup
from volcano_py.controllers.job import work
from volcano_py.controllers.job.lifecycle import advance
from volcano_py.controllers.job.observed import JobPod, Observed, Slot


class World:
    """Does what the pure functions ask for, one write at a time. Groups are admitted at once."""

    def __init__(self, *tasks, **spec):
        self.job = stored_job(*tasks, **spec)
        self.pods, self.group, self.command = {}, None, None
        self.departed, self.over_quota = {}, False
        self.now = 1000.0
        self.phases = []
        self._uids = map(str, itertools.count())
        self.settle()

    @property
    def status(self):
        return self.job.status

    @property
    def phase(self):
        return self.status.state.phase

    def uids(self):
        return {f"{slot.task}-{slot.number}": pod.uid for slot, pod in self.pods.items()}

    def seen(self):
        return Observed(
            dict(self.pods),
            departed=self.departed,
            group=self.group,
            command=self.command,
            plugin_objects_removed=True,
            over_quota=self.over_quota,
        )

    def write_once(self):
        """Nothing is remembered between calls, so each is a fresh process."""
        seen = self.seen()
        status = advance(self.job, seen, self.now).status
        if status.model_dump() != self.status.model_dump():
            stored = self.job.wire() | {"status": status.model_dump(by_alias=True)}
            self.job = Job.model_validate(stored)
            if self.phases[-1:] != [self.phase]:
                self.phases.append(self.phase)
            if self.command and status.ledger.last_command == self.command.metadata.uid:
                self.command = None
        elif doomed := work.doomed_pods(self.job, seen):
            del self.pods[doomed[0].slot]
        elif work.holds_resources(self.job) != bool(self.group):
            self.group = None if self.group else PodGroup(metadata={}, status={"phase": "Inqueue"})
        elif not self.over_quota and (slot := next(iter(vacant_slots(self.job, seen)), None)):
            self.departed.pop(slot, None)
            self.pods[slot] = JobPod(
                "", next(self._uids), "u1", slot, self.status.version, created=self.now
            )
        else:
            return False
        return True

    def settle(self):
        assert any(not self.write_once() for _ in range(300)), "it never settles"
        return self

    def set(self, name, /, **fields):
        self.now += 1
        slot = _slot(name)
        self.pods[slot] = replace(self.pods[slot], **fields)
        return self

    def run(self, *names):
        for name in names or [n for n in self.uids() if self.pods[_slot(n)].phase == "Pending"]:
            self.set(name, phase="Running", ready=True)
        return self.settle()

    def end(self, name, code=0):
        phase = "Failed" if code else "Succeeded"
        return self.set(name, phase=phase, exit_codes={code}, finished=self.now + 1)

    def evict(self, name):
        """Delete a pod at once, with no sign of a disruption."""
        slot = _slot(name)
        pod = self.pods.pop(slot)
        self.departed[slot] = replace(pod, terminating=True, succeeded_first=pod.succeeded)
        return self

    def vanish(self, name):
        """Delete a pod while the controller is down."""
        del self.pods[_slot(name)]
        return self

    def preempt(self, name):
        return self.set(name, disrupted=True, terminating=True, leaving_since=self.now + 1)

    def wait(self, seconds):
        self.now += seconds
        return self.settle()

    def order(self, action):
        self.command = Command(metadata={"uid": next(self._uids)}, action=action)
        return self.settle()

    def scale(self, replicas):
        manifest = self.job.wire()
        manifest["spec"]["tasks"][0]["replicas"] = replicas
        self.job = Job.model_validate(manifest)
        return self.settle()


def _slot(name):
    task_name, _, number = name.rpartition("-")
    return Slot(task_name, int(number))


def replaced(before, world):
    return {name for name, uid in world.uids().items() if before[name] != uid}


def vacant_slots(job, seen):
    """In the order in which the controller fills them."""
    minimum, surplus = work.vacancies(job, seen)
    return minimum + surplus
