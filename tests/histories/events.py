"""What happens in a history, beyond the events that tests/unit/support/history.py has."""

from itertools import islice
from random import Random

from tests import storage_manifests as storage
from tests.histories.world import World, every_plugin
from tests.unit.support.autoscaler import Autoscaler
from tests.unit.support.history import NODES, QUEUES, History
from tests.unit.support.sim import NAMESPACE, resources
from tests.unit.support.topology import hard, partition_policy
from volcano_py.api import keys, outage
from volcano_py.api.base import rfc3339
from volcano_py.api.builtin import PRIORITY_CLASS
from volcano_py.api.disruption_budget import DISRUPTION_BUDGET
from volcano_py.api.hypernode import HYPER_NODE
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.queue import QUEUE
from volcano_py.api.resource_quota import RESOURCE_QUOTA
from volcano_py.scheduling.plugins.node_load.source import LoadAware

_PAUSES = [None, None, None, 1, 1, 40, 400, 2000]
_TENANT = "namespace/own"
_GARBLED = (
    *(keys.RUNNING_ESTIMATE, keys.MAX_RUN_TIME, keys.SPARE_NODES, keys.LAST_CHECKPOINT),
    *(keys.SLA_WAITING_TIME, keys.PREEMPTABLE, keys.MAINTENANCE, keys.REPAIRED_AT),
)


class Features(History):
    """Events of the features that the tests of caches leave out."""

    def submit_large(self):
        """A gang in one rack that wants a spare, one in partitions, or one that is overdue soon."""
        name, sim, pick = self._new_name(), self.sim, self.random.choice
        size, gpus, kind = pick([2, 4]), pick([4, 8]), pick(["spares", "partitions", "deadline"])
        spec, notes = {"queue": pick(["default", "a", "b"])}, {}
        if kind == "spares":
            size, spec["networkTopology"], notes = 2, hard(1), {keys.SPARE_NODES: "1"}
        elif kind == "partitions":
            spec["subGroupPolicy"] = [partition_policy(2, hard(1), minimum=size // 2)]
        else:
            notes = {keys.SLA_WAITING_TIME: "30s"}
        sim.add_group(name, size, annotations=notes, **spec)
        for index in range(size):
            sim.add_member(name, index, index // 2, gpus=gpus)
        self.gangs[name] = [f"{name}-{index}" for index in range(size)]
        return f"{name} {size} x {gpus} {spec} {notes}"

    def submit_as_a_tenant(self):
        name, pick = self._new_name(), self.random.choice
        size, gpus, priority = pick([1, 2]), pick([4, 8]), pick([0, 5])
        self.gangs[name] = self.sim.submit(name, size, gpus=gpus, queue=_TENANT, priority=priority)
        return f"{name} {size} x {gpus}, priority {priority}"

    def submit_with_a_volume(self):
        name, host = self._new_name(), self.random.choice(NODES)
        self.sim.add_bound(name, host=host)
        self.gangs[name] = self.sim.submit(name, gpus=4, priority=5, spec=storage.mounting(name))
        return f"{name} on {host}"

    def run_foreign_pod(self):
        """Its scheduler knows nothing of our holds, and its kubelet may overfill the node."""
        name, node = self._new_name(), self.random.choice(NODES)
        self.sim.add_pod(name, node=node, foreign=True, owner=True, gpus=self.random.choice([1, 4]))
        return f"{name} on {node}"

    def finish_pod(self):
        if name := self._running_pod():
            self.sim.exit(name, code := self.random.choice([0, 0, 1]))
            return f"{name} with {code}"
        return None

    def report_checkpoint(self):
        if name := self._running_pod():
            saved = {keys.LAST_CHECKPOINT: rfc3339(self.sim.now)}
            self.sim.patch(POD, name, metadata={"annotations": saved})
        return name

    def resize_gang(self):
        if name := self._gang():
            minimum = self.random.randint(1, len(self.gangs[name]))
            self.sim.patch(POD_GROUP, name, spec={"minMember": minimum})
            return f"{name} to a minimum of {minimum}"
        return None

    def move_gang(self):
        if name := self._gang():
            self.sim.patch(POD_GROUP, name, spec={"queue": (queue := self.random.choice(QUEUES))})
            return f"{name} to {queue}"
        return None

    def restrict_queue(self):
        name, pick = self.random.choice(["a", "b"]), self.random.choice
        spec = pick([{"maxRunTime": "10m"}, {"reclaimable": False}, {"priority": 1}])
        spec = pick([spec, {"deserved": resources(gpus=pick([8, 24]))}, {"parent": "division"}])
        if (QUEUE, name) in self.sim.objects:
            self.sim.patch(QUEUE, name, spec=spec)
        return f"{name} {spec}"

    def set_disruption_budget(self):
        status = {"disruptionsAllowed": self.random.choice([0, 1, 2]), "currentHealthy": 3}
        selector = {"matchLabels": {"app": "y"}}
        self.sim.put(DISRUPTION_BUDGET, "y", spec={"selector": selector}, status=status)
        return status

    def set_resource_quota(self):
        hard_limits = {"requests.nvidia.com/gpu": self.random.choice([16, 64])}
        self.sim.put(RESOURCE_QUOTA, "gpus", spec={"hard": hard_limits}, status={"used": {}})
        return hard_limits

    def measure_load(self):
        loads = {node: (self.random.choice([0.1, 0.1, 0.7, 0.9]), 0.1) for node in NODES}
        self.sim.cluster.settle(self.sim.now)
        for plugin in self.sim.scheduler.policy.having(LoadAware):
            plugin.take(loads, self.sim.now)
        return loads

    def autoscale(self):
        """The autoscaler answers each request, and may deliver fewer nodes than it promised."""
        if not self.autoscaler:
            return None
        self.sim.run()
        self.autoscaler.reconcile()
        answer, nodes = self.random.choice(["Provisioned", "Failed"]), self.random.randrange(3)
        for request in self.autoscaler.requests.values():
            self.autoscaler.set(request, answer, "True")
        self.autoscaler.list_requests()
        for _ in range(nodes):
            self.sim.add_node(f"new-{self._new_name()}", {"zone": "a"}, gpus=8)
        return f"{answer} {list(self.autoscaler.requests)}, {nodes} nodes"

    def move_shard(self):
        shard = self.random.sample(NODES, 3)
        self.sim.scheduler.set_shard(frozenset(shard), None, soft=True)
        return shard

    def _new_name(self):
        self._count += 1
        return f"g{self._count}"

    def _gang(self):
        names = [
            name for name in self.gangs if (POD_GROUP, f"{NAMESPACE}/{name}") in self.sim.objects
        ]
        return self.random.choice(names) if names else None

    def _running_pod(self):
        names = [name for name, pod in self.sim.pods().items() if is_running(pod)]
        return self.random.choice(sorted(names)) if names else None


class Faults(Features):
    """What goes wrong around the scheduler, and in it."""

    def restart(self):
        self.sim.restart()
        if self.autoscaler:
            self.autoscaler.list_requests()

    def reload(self):
        sharing = self.random.choice(["proportion", "capacity"])
        self.sim.configure(every_plugin(sharing, bool(self.autoscaler)))
        return sharing

    def crash_in_a_plan(self):
        """Only the first bind or eviction of a plan is sent."""
        sim, what = self.sim, self.submit()
        plan = next(filter(None, sim.scheduler.session(sim.now)), None)
        if plan and not plan.preparations:
            for bind in plan.binds[:1]:
                sim.start_pod(bind.pod, bind.node, dict(bind.annotations))
            sim.terminate(*(eviction.pod for eviction in plan.evictions[:1]))
        self.restart()
        return f"{what}; in {plan}"

    def cut_session_short(self):
        """As the loop does when many binds are unsent."""
        what, steps = self.submit(), self.random.randint(1, 12)
        session = self.sim.scheduler.session(self.sim.now)
        plans = list(filter(None, islice(session, steps)))
        session.close()
        self.sim._after_session(plans)
        return f"{what}; after {steps} steps"

    def fail_bind(self):
        what = self.submit()
        self.sim.failing_binds = {name := self.gangs[f"g{self._count}"][-1]}
        self.sim.run()
        self.sim.failing_binds = set()
        return f"{what}; of {name}"

    def kill_node(self):
        """Also plays the background task that gives up the node's pods. A dead node comes back."""
        sim, name = self.sim, self.random.choice(NODES)
        if (NODE, name) not in sim.objects:
            return None
        if sim.get(NODE, name)["spec"].get("taints"):
            sim.patch(NODE, name, spec={"taints": None})
            return f"{name} is back"
        taint = {"key": outage.UNREACHABLE, "effect": "NoExecute", "timeAdded": rfc3339(sim.now)}
        sim.patch(NODE, name, spec={"taints": [taint]})
        down = {"type": outage.NODE_DOWN, "status": "True", "reason": outage.NODE_LOST}
        loss = {outage.MEMBER_LOST: f"lost {name}", outage.MEMBER_LOST_AT: rfc3339(sim.now)}
        for pod, body in sim.pods().items():
            if is_running(body) and body["spec"]["nodeName"] == name:
                sim.patch(POD, pod, status={"conditions": [down]})
                sim.terminate(pod)
                if (POD_GROUP, f"{NAMESPACE}/{group_of(body)}") in sim.objects:
                    sim.annotate_group(group_of(body), loss)
        return name

    def stall_pod(self):
        if name := self._running_pod():
            pulling = {"name": "main", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
            self.sim.patch(POD, name, status={"phase": "Pending", "containerStatuses": [pulling]})
        return name

    def delete_object(self):
        """Or create again what was deleted last."""
        if self._deleted:
            kind, key, body = self._deleted.pop()
            self.sim._store(kind, key, body)
            return f"{kind.name} {key} is back"
        kind = self.random.choice([QUEUE, HYPER_NODE, PRIORITY_CLASS, POD_GROUP])
        names = [key for each, key in self.sim.objects if each is kind and key != "root"]
        if not names:
            return None
        key = self.random.choice(names)
        if kind is not POD_GROUP:
            self._deleted.append((kind, key, self.sim.get(kind, key)))
        self.sim.delete(kind, key)
        return f"{kind.name} {key}"

    def garble_annotation(self):
        kinds = (POD, POD_GROUP, NODE)
        kind, key = self.random.choice([each for each in self.sim.objects if each[0] in kinds])
        value = self.random.choice(["", "-1", "1e999", "nan", "9999-12-31T23:59:59-23:59"])
        garbled = {self.random.choice(_GARBLED): value}
        self.sim.patch(kind, key, metadata={"annotations": garbled})
        return f"{kind.name} {key} {garbled}"


class FullHistory(Faults):
    """Each step draws from a generator of its own, so any of them can be left out."""

    def __init__(self, seed):
        random = Random(f"setup {seed}")
        sharing, autoscaling = random.choice(["proportion", "capacity"]), random.random() < 0.25
        super().__init__(seed, every_plugin(sharing, autoscaling), World)
        self.autoscaler = Autoscaler(self.sim) if autoscaling else None
        self._seed, self._deleted = seed, []
        self.sim.allot("division", capability=40, allowedNamespaces=[NAMESPACE])
        self.sim.allot(f"{NAMESPACE}/own", capability=16, parent="cluster/division")
        # A few kinds of event that recur meet each other more often than many that come once.
        self._events = [self.submit] * 3 + [self.end, self.let_victims_go]
        self._events += [getattr(self, name) for name in random.sample(OCCASIONAL, 7)]
        self._events += [self.autoscale] * autoscaling
        other_gpus = random.random() < 0.2
        if other_gpus:
            self.add_other_gpus()
            self._events += [self.submit_share, self.submit_partition] * 2
        queues = {name: self.sim.get(QUEUE, name)["spec"] for name in QUEUES}
        self.story.append(f"{sharing}, {autoscaling=}, {other_gpus=}, queues {queues}")

    def take_step(self, number):
        """The first steps fill the cluster."""
        self.random, self._count = Random(f"{self._seed} {number}"), 10 * number
        if number < 3:
            return self.play(self.submit, [None])
        return self.play(self.random.choice(self._events), _PAUSES)

    def let_victims_go(self):
        super().let_victims_go()
        self.sim.deallocate()
        self.sim.sweep()


_OF_CACHE_TESTS = (
    *("submit_without_gpus", "lose_pod", "edit_node", "trouble_node", "edit_queue"),
    "spend_budget",
)
OCCASIONAL = (
    *_OF_CACHE_TESTS,
    *(name for each in (Features, Faults) for name in vars(each) if not name.startswith("_")),
)


def is_running(pod):
    """Whether one of our pods is bound, and has neither ended nor been deleted."""
    spec, going = pod["spec"], pod["status"]["phase"] in ("Pending", "Running")
    ours = spec["schedulerName"] in keys.BATCH_SCHEDULER_NAMES
    return ours and going and spec["nodeName"] and "deletionTimestamp" not in pod["metadata"]


def group_of(pod):
    return pod["metadata"]["annotations"].get(keys.GROUP_NAME)
