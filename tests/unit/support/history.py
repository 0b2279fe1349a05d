"""Seeded histories of a small cluster in which every feature is on, so that features meet."""

import json
from importlib.resources import files
from random import Random

import yaml

from tests.unit.support.devices import attribute
from tests.unit.support.sim import GPU, NAMESPACE, Sim, resources
from tests.unit.support.topology import SOFT, hard
from tests.vgpu_cards import card, limits, registration
from volcano_py.api import keys
from volcano_py.api.base import rfc3339
from volcano_py.api.node import NODE
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.queue import QUEUE
from volcano_py.sandbox import devices

PRESET = files("volcano_py.presets").joinpath("gpu-cluster.conf").read_text()
NODES = [f"n{number}" for number in range(6)]
QUEUES = ["default", "a", "b", "fifo", "tied"]
_GROUP = "volcano.sh/nodegroup-name"
_ZONE = "volcano.sh/revocable-zone"
_APART = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "x"}}}
_SPECS = [
    *[{}] * 6,
    {"nodeSelector": {"zone": "a"}},
    {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [_APART]}}},
]


def all_features():
    """The preset, with waits short enough to matter here, and the plugins that it leaves out."""
    config = yaml.safe_load(PRESET)
    first = config["tiers"][0]["plugins"]
    plugins = {plugin["name"]: plugin for plugin in first}
    plugins["reservation"]["arguments"] = {"reservation.waitSeconds": 200}
    plugins["defrag"]["arguments"] = {"defrag.waitSeconds": 30, "defrag.emptyNodes": True}
    first += [{"name": name} for name in ("cdp", "sla", "fairshare", "resourcequota")]
    first.append({"name": "nodegroup", "arguments": {"strict": False}})
    scarce = {"enable": True, "resources": GPU}
    kept = {"sra": scarce, "proportional": scarce | {"resourceProportion": {f"{GPU}.cpu": 7}}}
    first.append({"name": "resource-strategy-fit", "arguments": kept})
    first.append({"name": "task-topology"})
    first.append({"name": "tdm", "arguments": {"tdm.revocable-zone.lent": "13:50-14:10"}})
    return yaml.safe_dump(config)


class History:
    """Two histories of one seed have the same events for as long as their plans are the same."""

    def __init__(self, seed, config=None, sim_type=Sim):
        self.random = Random(seed)
        self.sim = sim = sim_type(config or all_features())
        self.story = []
        self.gangs = {}
        """The names of their pods, by the name of their PodGroup."""
        self._count = 0
        for name in NODES:
            self._add_node(name)
        sim.add_node("lent", {_ZONE: "lent"})
        sim.add(devices.device_class(), devices.gpu_slice("n0", 2))
        for rack in range(2):
            sim.add_hypernode(f"rack{rack}", 1, NODES[3 * rack : 3 * rack + 3])
        sim.add_hypernode("spine", 2, children=["rack0", "rack1"])
        for name in QUEUES[1:]:
            self._add_queue(name)

    def add_other_gpus(self):
        """Nodes whose GPUs come from DRA, as partitions, and as HAMi's shares."""
        sim, whole = self.sim, f"!has({attribute('slices')})"
        sim.add(devices.device_class("whole", whole, extendedResourceName=GPU))
        sim.add(devices.gpu_slice(sim.add_node("dra"), 8))
        sim.add(devices.partitioned_slice(sim.add_node("mig"), 1))
        annotations, allocatable = registration([card("a"), card("b", memory=32000)])
        sim.add_node("hami", annotations=annotations, **allocatable)

    def step(self):
        """One event, and then some time. Gives what was decided."""
        events = [self.submit] * 6 + [self.end] * 3 + [self.let_victims_go] * 4
        events += [self.submit_without_gpus, self.spend_budget, self.trouble_node]
        event = self.random.choice([*events, self.edit_node, self.edit_queue, self.lose_pod])
        return self.play(event, pauses=[1, 1, 1, 20, 100, 400])

    def play(self, event, pauses):
        """After a pause of None no session runs, so the next one meets several changes."""
        before = len(self.sim.plans)
        self.story.append(event.__name__)
        what, seconds = event(), self.random.choice(pauses)
        self.story[-1] += f" {what or ''}"
        if seconds is not None:
            self.story[-1] += f", {seconds} s"
            self.sim.run(seconds)
        decided = [
            (plan.gang, plan.binds, tuple(each.pod for each in plan.evictions), plan.nominations)
            for plan in self.sim.plans[before:]
        ]
        self.story[-1] += "".join(f"\n    {line}" for line in _told(decided))
        return decided

    def submit(self):
        pick, sim = self.random.choice, self.sim
        size, gpus, queue = pick([1, 1, 1, 2, 3]), pick([1, 2, 4, 8, 8]), pick(QUEUES)
        notes = {keys.RESTARTABLE: "true"} | pick(
            [
                {},
                {},
                {keys.RUNNING_ESTIMATE: pick(["1m", "10m"])},
                {"volcano.sh/cooldown-time": "2m"},
                {keys.MAX_RUN_TIME: "15m"},
                {keys.CHECKPOINTS_ON_TERMINATION: "true"},
            ]
        )
        minimum = pick([size, size, 1])
        group = pick([{}, {}, {}, {"networkTopology": pick([hard(1), SOFT])}])
        group |= pick([{}, {"minResources": resources(gpus=gpus * minimum)}])
        options = {"minimum": minimum, "queue": queue, "priority": pick([0, 0, 0, 5])}
        options |= {"group": group, "annotations": notes, "labels": {"app": pick("xyy")}}
        spec, claims, names = pick(_SPECS), self.random.random() < 0.05, []
        for _ in range(pick([1, 1, 3])):
            self._count += 1
            names.append(name := f"g{self._count}")
            if claims:
                sim.add(devices.claim(name, devices.request()))
                spec = devices.using(name)
            self.gangs[name] = sim.submit(name, size, gpus=gpus, spec=spec, **options)
        return f"{names} {size} x {gpus} {options} {spec}"

    def submit_without_gpus(self):
        """A gang with roles, which may use the lent node."""
        self._count += 1
        name, cpu = f"g{self._count}", self.random.choice([2, 8, 30])
        roles = {"affinity": "ps,worker", "anti-affinity": "ps"}
        self.sim.add_group(
            name, 3, annotations={f"volcano.sh/task-topology-{k}": v for k, v in roles.items()}
        )
        each = {"group": name, "owner": True, "cpu": cpu, "annotations": {_ZONE: "*"}}
        self.gangs[name] = [
            self.sim.add_pod(f"{name}-{index}", role=role, **each)
            for index, role in enumerate(["worker", "ps", "ps"])
        ]
        return f"{name} 3 x {cpu} CPUs"

    def submit_share(self):
        pick = self.random.choice
        asked = limits(pick([1, 2]), pick([None, 4000, 12000]), pick([None, 30, 100]))
        self._count += 1
        return self._submit_part(pick([1, 2]), {"containers": [{"resources": {"limits": asked}}]})

    def submit_partition(self):
        slices = f"{attribute('?slices')}.orValue(0) == {self.random.choice([1, 2, 4])}"
        self._count += 1
        self.sim.add(devices.claim(f"g{self._count}", devices.request(1, slices)))
        return self._submit_part(1, devices.using(f"g{self._count}"))

    def _submit_part(self, size, spec):
        name, pick = f"g{self._count}", self.random.choice
        options = {"queue": pick(QUEUES), "priority": pick([0, 0, 5]), "spec": spec}
        self.gangs[name] = self.sim.submit(name, size, **options)
        return f"{name} {size} x {options}"

    def end(self):
        if started := [name for name, pods in self.gangs.items() if self.sim.bound().keys() & pods]:
            self.remove_gang(name := self.random.choice(started))
            return name
        return None

    def remove_gang(self, name):
        self.sim.remove(*self.gangs.pop(name))
        if (POD_GROUP, f"{NAMESPACE}/{name}") in self.sim.objects:
            self.sim.delete(POD_GROUP, name)

    def let_victims_go(self):
        self.sim.replace_terminating()

    def lose_pod(self):
        if running := sorted(self.sim.bound()):
            self.sim.terminate(name := self.random.choice(running))
            return name
        return None

    def edit_node(self):
        name, sim = self.random.choice(NODES), self.sim
        change = self.random.choice(["cordon", "label", "delete", "resize"])
        if (NODE, name) not in sim.objects:
            self._add_node(name)
        elif change == "cordon":
            cordoned = sim.get(NODE, name)["spec"].get("unschedulable", False)
            sim.patch(NODE, name, spec={"unschedulable": not cordoned})
        elif change == "label":
            label = {self.random.choice(["zone", "unread"]): self.random.choice("ab")}
            sim.patch(NODE, name, metadata={"labels": label})
        elif change == "resize":
            sim.patch(NODE, name, status={"allocatable": {GPU: self.random.choice("48")}})
        else:
            sim.delete(NODE, name)
        return f"{name} {change}"

    def trouble_node(self):
        name, what = self.random.choice(NODES), self.random.choice(["break", "mend", "service"])
        if (NODE, name) not in self.sim.objects:
            return None
        if what == "service":
            self.sim.plan_maintenance(name, after=self.random.choice([300, 1500]), lasting=400)
        else:
            self.sim.break_node(name, status=str(what == "break"))
        return f"{name} {what}"

    def edit_queue(self):
        self._add_queue(name := self.random.choice(QUEUES[1:]))
        return f"{name} {self.sim.get(QUEUE, name)['spec']}"

    def spend_budget(self):
        name, now = self.random.choice(QUEUES[1:]), self.sim.now
        if (QUEUE, name) not in self.sim.objects:
            return None
        budget = {"acceleratorHours": 1, "period": "day"}
        budget["whenSpent"] = self.random.choice(["Wait", "Borrow"])
        status = budget | {"usedHours": 1, "spentAt": rfc3339(now), "resetsAt": rfc3339(now + 600)}
        self.sim.patch(QUEUE, name, spec={"budgets": [budget]}, status={"budgets": [status]})
        return f"{name} {budget}"

    def _add_node(self, name):
        labels = {"zone": "ab"[NODES.index(name) % 2]}
        labels["nvidia.com/gpu.product"] = "H100" if name in NODES[:2] else "A100"
        self.sim.add_node(name, labels | ({_GROUP: "own"} if name == NODES[-1] else {}), gpus=8)

    def _add_queue(self, name):
        pick, notes = self.random.choice, {}
        spec = {"weight": pick([1, 3])} | pick([{}, {"capability": resources(gpus=pick([8, 24]))}])
        if name == "a":
            spec |= pick([{}, {"guarantee": {"resource": {GPU: "8"}}, "deserved": {GPU: "8"}}])
        elif name == "b":
            by_model = {"accelerator/H100": "8"}
            spec |= pick(
                [{}, {"deserved": by_model}, {"capability": by_model}, {"minRuntime": "1m"}]
            )
        elif name == "fifo":
            spec["dequeueStrategy"] = "fifo"
        elif name == "tied":
            required = {"requiredDuringSchedulingIgnoredDuringExecution": ["own"]}
            spec["affinity"] = {"nodeGroupAffinity": required}
            limits = json.dumps({"own": {GPU: pick("48")}})
            notes = {"volcano.sh/nodegroup-resource-limits": limits}
        self.sim.add_queue(name, notes, **spec)


def _told(decided):
    return [
        f"{gang}: "
        + " ".join([*(f"{b.pod}>{b.node}" for b in binds), *(f"-{e}" for e in evictions)])
        for gang, binds, evictions, _ in decided
    ]
