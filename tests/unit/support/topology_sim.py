"""The simulated cluster with HyperNodes. Every plan is checked against the hard limits."""

import math
from collections import defaultdict
from pathlib import Path

from tests.unit.support.sim import NAMESPACE, Sim
from volcano_py.api import keys
from volcano_py.api.hypernode import HYPER_NODE
from volcano_py.api.podgroup import POD_GROUP

EXAMPLES = Path(__file__).parents[3] / "examples/topology"
PACKING = (EXAMPLES / "scheduler.conf").read_text()
NO_PLUGINS = 'actions: "allocate, backfill"'
SOFT = {"mode": "soft"}


def hard(tier):
    return {"mode": "hard", "highestTierAllowed": tier}


def exactly(kind, *names):
    return [{"type": kind, "selector": {"exactMatch": {"name": name}}} for name in names]


def partition_policy(size, topology=None, minimum=0, name="worker"):
    policy = {"name": name, "subGroupSize": size, "minSubGroups": minimum}
    policy |= {"labelSelector": {"matchLabels": {"task": name}}, "matchLabelKeys": ["part"]}
    return policy | ({"networkTopology": topology} if topology else {})


class TopologySim(Sim):
    checks_limits = True
    """Turned off by tests whose HyperNodes are no tree of exact names."""

    def __init__(self, config=PACKING):
        super().__init__(config)

    def add_hypernode(self, name, tier, nodes=(), children=(), **spec):
        members = exactly("Node", *nodes) + exactly("HyperNode", *children)
        self.put(HYPER_NODE, name, spec={"tier": tier, "members": members, **spec})

    def add_tree(self, *widths, **each):
        """Widths run from nodes per rack upward. HyperNodes are s0, s1 and so on, tier by tier."""
        below = [self.add_node(f"node{n}", **{"cpu": 4} | each) for n in range(math.prod(widths))]
        made = 0
        for tier, width in enumerate(widths, 1):
            groups = [below[start : start + width] for start in range(0, len(below), width)]
            below = [f"s{made + number}" for number in range(len(groups))]
            made += len(groups)
            for name, members in zip(below, groups, strict=True):
                kind = "nodes" if tier == 1 else "children"
                self.add_hypernode(name, tier, tierName=f"level{tier}", **{kind: members})

    def add_job(self, name, size, topology=None, *, minimum=None, partitions=None, **each):
        """Pods take a whole node of `add_tree` unless told otherwise."""
        spec = {"networkTopology": topology} if topology else {}
        spec |= {"subGroupPolicy": [partitions]} if partitions else {}
        self.add_group(name, size if minimum is None else minimum, **spec)
        for index in range(size):
            part = index // partitions["subGroupSize"] if partitions else None
            self.add_member(name, index, part, **each)

    def add_member(self, job, index, part=None, task="worker", **each):
        labels = {} if part is None else {"task": task, "part": str(part)}
        self.add_pod(f"{job}-{index}", group=job, labels=labels, **{"cpu": 4, "owner": True} | each)

    def fill(self, *nodes, **amounts):
        for node in nodes:
            self.add_pod(f"on-{node}", node=node, foreign=True, **(amounts or {"cpu": 4}))

    def nodes_under(self, name):
        nodes = set()
        for member in self.get(HYPER_NODE, name)["spec"]["members"]:
            named = member["selector"]["exactMatch"]["name"]
            if member["type"] == "Node":
                nodes.add(named)
            elif (HYPER_NODE, named) in self.objects:
                nodes |= self.nodes_under(named)
        return nodes

    def covering(self, nodes):
        """The tier and name of the lowest HyperNode that holds these nodes, by the objects."""
        tiers = [
            (v["spec"]["tier"], k) for (kind, k), v in self.objects.items() if kind is HYPER_NODE
        ]
        holding = (entry for entry in tiers if set(nodes) <= self.nodes_under(entry[1]))
        return min(holding, default=(float("inf"), None))

    def domain_of(self, job, indexes=None):
        names = self.bound(f"{job}-") if indexes is None else [f"{job}-{i}" for i in indexes]
        return self.covering([self.bound()[name] for name in names])[1]

    def _carry_out(self, plan):
        super()._carry_out(plan)
        group = self.objects.get((POD_GROUP, plan.gang))
        if group and plan.binds and self.checks_limits and not self.failing_binds:
            self._check_limits(plan, group["spec"])

    def _check_limits(self, plan, spec):
        policies = {policy["name"]: policy for policy in spec.get("subGroupPolicy", ())}
        new = {bind.pod.removeprefix(f"{NAMESPACE}/") for bind in plan.binds}
        crews = defaultdict(dict)
        for name, pod in self.pods().items():
            metadata, labels = pod["metadata"], pod["metadata"]["labels"]
            ours = f"{NAMESPACE}/{metadata['annotations'].get(keys.GROUP_NAME)}" == plan.gang
            gone = "deletionTimestamp" in metadata or pod["status"]["phase"] == "Failed"
            if ours and pod["spec"]["nodeName"] and not gone:
                crews[None][name] = pod
                if labels.get("task") in policies:
                    crews[labels["task"], labels["part"]][name] = pod
        for key, pods in crews.items():
            rules = policies[key[0]] if key else spec
            if new & pods.keys():
                assert len(pods) >= rules.get("subGroupSize", 0), f"{key} starts in part"
                nodes = [
                    p["spec"]["nodeName"]
                    for p in pods.values()
                    if p["status"]["phase"] == "Running"
                ]
                limit = rules.get("networkTopology", {}).get("highestTierAllowed", float("inf"))
                assert self.covering(nodes)[0] <= limit, f"{plan.gang} {key} crosses tier {limit}"
        for name, policy in policies.items():
            whole = [
                k for k in crews if k and k[0] == name and len(crews[k]) >= policy["subGroupSize"]
            ]
            assert len(whole) >= policy["minSubGroups"], f"too few subgroups of {name} start"
