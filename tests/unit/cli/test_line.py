"""The line as PodGroups alone tell it, and the order of names on the screen."""

from tests.unit.cli.test_top import screen
from volcano_py.api.hypernode import HYPER_NODE
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.cli.commands.topology import _branches
from volcano_py.cli.reader import as_changes, cluster_of
from volcano_py.explanation.line import Line
from volcano_py.sandbox.manifests import GPU

REFUSED = [{"type": "Unschedulable", "status": "True", "message": "no room"}]


def group(name, minute, phase, conditions=(), *, automatic=False):
    created = f"2026-01-01T00:{minute:02}:00Z"
    metadata = {"namespace": "other", "name": name, "creationTimestamp": created}
    if automatic:
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name}
        metadata |= {"name": f"podgroup-{name}", "ownerReferences": [owner | {"controller": True}]}
    spec = {"minMember": 2, "minResources": {f"requests.{GPU}": "16"}}
    return {
        "metadata": metadata,
        "spec": spec,
        "status": {"phase": phase, "conditions": conditions},
    }


def test_a_group_whose_pods_are_hidden_waits_if_its_status_says_so():
    groups = [
        group("runs", 0, "Running"),
        group("done", 1, "Completed"),
        group("suspended", 2, "Inqueue", automatic=True),
        group("later", 4, "Pending"),
        group("sweep", 3, "Inqueue", REFUSED, automatic=True),
    ]
    line = Line(cluster_of(as_changes(POD_GROUP, groups)), {})
    rows = [(row.name, row.pods, row.wants, row.reason) for row in map(line.gang_row, line.waiting)]
    assert rows == [("other/sweep", "0/2", "16", "no room"), ("other/later", "0/2", "16", "")]


def test_nodes_are_drawn_in_the_order_of_their_numbers(sim):
    sim.add_nodes(12, gpus=8)
    assert screen(sim, width=400)[-1].split()[::3] == [f"n{number}" for number in range(12)]


def test_hypernodes_are_drawn_in_the_order_of_their_numbers():
    def hypernode(name, tier, kind, *members):
        listed = [{"type": kind, "selector": {"exactMatch": {"name": each}}} for each in members]
        return {"metadata": {"name": name}, "spec": {"tier": tier, "members": listed}}

    racks = [hypernode(f"rack-{number}", 1, "Node", f"n{number}") for number in (2, 10)]
    objects = [*racks, hypernode("spine", 2, "HyperNode", "rack-2", "rack-10")]
    tree = cluster_of(as_changes(HYPER_NODE, objects)).topology.tree
    drawn = list(_branches(tree))
    assert [label for _, label in drawn] == [
        "(cluster)",
        "└─ spine",
        "   ├─ rack-2",
        "   └─ rack-10",
    ]
    assert all(label.endswith(tree.names[domain]) for domain, label in drawn)
