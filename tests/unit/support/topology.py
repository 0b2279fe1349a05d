"""Sim's steps for HyperNodes and for gangs that must keep to them."""

import math
from pathlib import Path

from volcano_py.api.hypernode import HYPER_NODE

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


class TopologySteps:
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
