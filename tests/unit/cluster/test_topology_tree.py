import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.support.topology import exactly
from volcano_py.api.hypernode import HyperNodeSpec
from volcano_py.cluster.topology.tree import Tree
from volcano_py.errors import UserError
from volcano_py.sandbox.network import racks_and_spines

NODES = {f"node{n}": {"rack": "ab"[n // 2]} for n in range(4)} | {"spare": {}}


def tree_of(nodes=NODES, **specs):
    return Tree({n: HyperNodeSpec(tier=t, members=m) for n, (t, m) in specs.items()}, nodes)


def selecting(**selector):
    return [{"type": "Node", "selector": selector}]


def sizes(tree):
    return dict(zip(tree.names[1:], tree.sizes[1:].tolist(), strict=True))


def reasons(tree):
    return {name: fault.reason for name, fault in tree.faults.items()}


def expression(operator, *values):
    return {"matchExpressions": [{"key": "rack", "operator": operator, "values": values}]}


@pytest.mark.parametrize(
    ("members", "rows"),
    [
        (exactly("Node", "node1", "node1", "absent"), [1]),
        (selecting(regexMatch={"pattern": "de[12]"}), [1, 2]),
        (selecting(regexMatch={"pattern": "^de"}), []),
        (selecting(labelMatch={"matchLabels": {"rack": "b"}}), [2, 3]),
        (selecting(labelMatch=expression("NotIn", "a")), [2, 3, 4]),
        (selecting(labelMatch={}), []),
    ],
)
def test_selectors_pick_existing_nodes(members, rows):
    tree = tree_of(rack=(1, members))
    assert (tree.rows(1).tolist(), tree.faults) == (rows, {})


def test_a_pattern_that_would_stall_a_backtracking_engine_is_harmless():
    tree = tree_of({"a" * 200 + "-": {}}, rack=(1, selecting(regexMatch={"pattern": "(a+)+$"})))
    assert sizes(tree) == {"rack": 0}


def test_patterns_too_large_for_one_automaton_still_match():
    members = [selecting(regexMatch={"pattern": f"node{n}|[a-z]{{900}}{n}"})[0] for n in range(400)]
    assert sizes(tree_of(rack=(1, members))) == {"rack": 4}


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        (selecting(regexMatch={"pattern": "(?=node)"}), "not valid RE2"),
        (selecting(labelMatch=expression("in", "a")), "operator 'in' is not one of"),
        (selecting(labelMatch=expression("NotIn")), "needs values"),
        ([{"type": "HyperNode", "selector": {"regexMatch": {"pattern": "."}}}], "exactMatch"),
    ],
)
def test_a_bad_selector_is_named_and_the_other_members_still_count(members, cause):
    tree = tree_of(rack=(1, exactly("Node", "node0") + members))
    assert (sizes(tree), reasons(tree)) == ({"rack": 1}, {"rack": "InvalidSelector"})
    assert tree.faults["rack"].message.startswith("members[1]: ")
    assert cause in tree.faults["rack"].message


def test_nodes_count_once_at_every_depth():
    tree = tree_of(
        a=(1, exactly("Node", "node0", "node1")),
        top=(5, exactly("HyperNode", "a", "absent") + exactly("Node", "node0", "spare")),
    )
    assert (sizes(tree), tree.faults) == ({"top": 3, "a": 2}, {})


def test_a_cycle_is_reported_on_its_members_and_the_rest_of_the_tree_stands():
    tree = tree_of(
        a=(1, exactly("Node", "node0") + exactly("HyperNode", "spine")),
        b=(1, exactly("Node", "node2") + exactly("HyperNode", "b")),
        c=(1, exactly("Node", "node3")),
        spine=(2, exactly("HyperNode", "a", "c")),
        top=(3, exactly("HyperNode", "spine")),
    )
    assert reasons(tree) == dict.fromkeys(["a", "b", "spine"], "Cycle")
    assert sizes(tree) == {"a": 1, "b": 1, "c": 1, "spine": 1, "top": 1}


def test_a_node_in_two_racks_is_in_neither():
    tree = tree_of(a=(1, exactly("Node", "node0", "node1")), b=(1, exactly("Node", "node1")))
    assert (sizes(tree), reasons(tree)) == ({"a": 1, "b": 0}, dict.fromkeys("ab", "SecondParent"))


def test_a_member_whose_tier_is_not_lower_is_left_out():
    tree = tree_of(a=(2, exactly("Node", "node0")), b=(2, exactly("HyperNode", "a")))
    assert (sizes(tree), reasons(tree)) == ({"a": 1, "b": 0}, dict.fromkeys("ab", "TierOrder"))


@given(
    st.dictionaries(
        st.sampled_from("abcdef"),
        st.tuples(st.integers(0, 3), st.sets(st.sampled_from([*"abcdef", *NODES]), min_size=1)),
    )
)
def test_any_objects_give_a_tree_that_claims_nothing_they_do_not_say(objects):
    def members(names):
        return [exactly("Node" if n in NODES else "HyperNode", n)[0] for n in sorted(names)]

    tree = tree_of(**{name: (tier, members(names)) for name, (tier, names) in objects.items()})
    assert sorted(tree.names[1:]) == sorted(objects)
    for domain, parent, *_ in tree.lineages[1:]:
        assert tree.tiers[domain] < tree.tiers[parent]
        assert not parent or tree.names[domain] in objects[tree.names[parent]][1]
    for row, (node, home) in enumerate(zip(NODES, tree.homes, strict=True)):
        assert not home or node in objects[tree.names[home]][1]
        assert [d for d in range(len(tree)) if row in tree.rows(d)] == tree.lineages[home][::-1]


def test_the_sandbox_divides_nodes_evenly_among_racks_and_spines():
    made = racks_and_spines(list(NODES), 3, 2)
    tree = Tree({m["metadata"]["name"]: HyperNodeSpec(**m["spec"]) for m in made}, NODES)
    assert sizes(tree) == {"spine-0": 1, "rack-0": 1, "spine-1": 4, "rack-1": 2, "rack-2": 2}
    with pytest.raises(UserError, match="2 spines need at least as many racks, not 0"):
        racks_and_spines(list(NODES), 0, 2)
