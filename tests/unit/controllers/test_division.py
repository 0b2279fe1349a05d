"""The sharding policy: who should have which node."""

import random
import textwrap

import pytest

from volcano_py.controllers.sharding.division import Shard, divide
from volcano_py.controllers.sharding.hysteresis import SETTLING_SECONDS, Hysteresis
from volcano_py.controllers.sharding.ranking import ShardableNode
from volcano_py.controllers.sharding.settings import DEFAULT_CONFIG, parse_config
from volcano_py.errors import UserError

AGENT, BATCH = "agent-scheduler", "volcano-py"
EARLY, LATE = "2030-01-01T00:00:00Z", "2030-01-01T00:00:09Z"
NO_MINIMUM = "schedulerConfigs: [{name: agent-scheduler}, {name: volcano-py}]"


def shard(name, desired="", wanted="", kept="", **fields):
    """Nodes are named by one letter."""
    return Shard(name, frozenset(desired), frozenset(kept), frozenset(wanted), **fields)


def allot(sites, *shards, config=NO_MINIMUM, **options):
    sites = {s.name: s for s in (ShardableNode(s) if isinstance(s, str) else s for s in sites)}
    entries = parse_config(textwrap.dedent(config)).scheduler_configs
    return divide(entries, sites, shards, **options)


def nodes(*arguments, **options):
    return {name: "".join(sorted(a.desired)) for name, a in allot(*arguments, **options).items()}


def racks(*groups, busy=""):
    return [ShardableNode(n, rack=group, pods=int(n in busy)) for group in groups for n in group]


def test_a_new_cluster_is_split_evenly_along_its_hypernodes():
    split = nodes(racks("ac", "bd"), shard(AGENT, new=True), shard(BATCH, new=True))
    assert split == {AGENT: "ac", BATCH: "bd"}


def test_a_new_scheduler_takes_the_emptiest_hypernodes_and_cuts_one_only_if_it_must():
    new = shard(AGENT, new=True)
    assert nodes(racks("ab", "cd", busy="a"), shard(BATCH, "abcd"), new)[AGENT] == "cd"
    assert nodes(racks("abcd", busy="a"), shard(BATCH, "abcd"), new)[AGENT] == "bc"


def test_a_new_replica_takes_from_its_siblings_and_leaves_them_its_nodes():
    second = f"{AGENT}.1"
    joined = nodes("abcdef", shard(AGENT, "abcd"), shard(second, new=True), shard(BATCH, "ef"))
    assert joined == {AGENT: "cd", second: "ab", BATCH: "ef"}
    dead = shard(second, "ab", alive=False)
    assert nodes("abcdef", shard(AGENT, "cde"), dead, shard(BATCH, "f")) == {
        AGENT: "abcde",
        BATCH: "f",
    }


def test_a_new_node_joins_the_owner_of_its_hypernode():
    assert nodes(racks("abc", "d"), shard(AGENT, "ab"), shard(BATCH, "d"))[AGENT] == "abc"


def test_nodes_move_to_waiting_work_and_bring_the_idle_rest_of_their_hypernode():
    shards = shard(AGENT, "abcd"), shard(BATCH, "", wanted="ac", waiting_since=EARLY)
    assert nodes(racks("ab", "cd", busy="d"), *shards) == {AGENT: "d", BATCH: "abc"}


def test_of_two_gangs_that_each_need_most_nodes_the_older_gets_them():
    older = shard(BATCH, "cd", wanted="bcd", waiting_since=EARLY)
    younger = shard(f"{BATCH}.1", "ab", wanted="abc", waiting_since=LATE)
    assert nodes("abcd", older, younger) == {BATCH: "bcd", f"{BATCH}.1": "a"}


def test_a_minimum_is_a_usable_node_without_accelerators_that_no_demand_takes():
    sites = [
        ShardableNode("a", accelerators=8),
        ShardableNode("b", barred=True),
        ShardableNode("c"),
    ]
    greedy = shard(BATCH, "bc", wanted="abc", waiting_since=EARLY)
    allotted = allot(sites, shard(AGENT, "a"), greedy, config=DEFAULT_CONFIG)
    assert allotted == {AGENT: ({"c"}, {"c"}), BATCH: ({"a", "b"}, set())}


def test_a_node_with_accelerators_is_kept_only_until_one_without_is_back():
    shards = shard(AGENT, "a", kept="a"), shard(BATCH, "bc", wanted="a", waiting_since=EARLY)

    def kept(*others):
        sites = [ShardableNode("a", accelerators=8), ShardableNode("b", accelerators=2), *others]
        return allot(sites, *shards, config=DEFAULT_CONFIG)[AGENT]

    assert kept(ShardableNode("c", barred=True)) == ({"a"}, {"a"})
    assert kept(ShardableNode("c")) == ({"c"}, {"c"})


def test_demand_stops_at_max_nodes():
    config = DEFAULT_CONFIG.replace("minNodes: 1", "maxNodes: 2")
    greedy = shard(AGENT, "a", wanted="bcd", waiting_since=EARLY)
    busy = racks(*"abcd", busy="a")
    assert nodes(busy, greedy, shard(BATCH, "bcd"), config=config) == {AGENT: "ab", BATCH: "cd"}


def test_at_max_nodes_an_idle_node_is_traded_for_one_that_fits_the_waiting_work():
    config = DEFAULT_CONFIG.replace("minNodes: 1", "maxNodes: 2")
    shards = shard(AGENT, "ab", wanted="cd", waiting_since=EARLY), shard(BATCH, "cd")
    assert nodes(racks(*"abcd", busy="b"), *shards, config=config) == {AGENT: "bc", BATCH: "ad"}


def test_a_want_that_max_nodes_denies_does_not_hold_up_younger_work():
    config = DEFAULT_CONFIG.replace("minNodes: 1", "maxNodes: 1")
    capped = shard(AGENT, "a", wanted="bc", waiting_since=EARLY)
    gang = shard(BATCH, "b", wanted="bc", waiting_since=LATE)
    split = nodes(racks(*"abc", busy="a"), capped, gang, shard(f"{BATCH}.1", "c"), config=config)
    assert split == {AGENT: "a", BATCH: "bc", f"{BATCH}.1": ""}


VOLCANOS = """
    schedulerConfigs:
    - name: agent-scheduler
      type: agent
      policies:
      - {name: allocation-rate, weight: 1, arguments: {minCPUUtil: 0, maxCPUUtil: 0.3}}
      - {name: warmup, weight: 2}
      - {name: node-limit, arguments: {minNodes: 1, maxNodes: 2}}
    - name: volcano-py
    """


def test_volcanos_policies_filter_rank_and_cut_and_leave_the_rest_to_demand():
    warm = {"node.volcano.sh/warmup": "true"}
    sites = [
        ShardableNode("a", cpu=0.1),
        ShardableNode("b", cpu=0.304),
        ShardableNode("c", labels=warm),
        ShardableNode("d", cpu=0.31),
    ]
    shards = shard(AGENT), shard(BATCH, "abcd", wanted="b", waiting_since=EARLY)
    assert nodes(sites, *shards, config=VOLCANOS) == {AGENT: "bc", BATCH: "ad"}


def test_volcanos_policies_honour_min_nodes_and_leave_equal_nodes_where_they_are():
    full = [ShardableNode(name, cpu=0.9) for name in "abc"]
    assert nodes(full, shard(AGENT), shard(BATCH), config=VOLCANOS)[AGENT] == "a"
    assert nodes("abcd", shard(AGENT, "cd"), shard(BATCH, "ab"), config=VOLCANOS)[AGENT] == "cd"
    assert nodes(full, shard(AGENT, "bc"), config=VOLCANOS, rerank=False)[AGENT] == "bc"


def test_a_scheduler_that_the_config_lacks_gets_nothing():
    assert nodes("ab", shard("other", "a"), shard(BATCH, "b")) == {"other": "", BATCH: "ab"}


def test_a_passing_want_moves_nothing_and_a_moved_node_stays_for_a_while():
    hysteresis, owner, moves = Hysteresis(), AGENT, []
    for now in range(30):
        other = BATCH if owner == AGENT else AGENT
        wanted = "a" if now == 2 or now >= 10 else ""
        shards = hysteresis.damped([shard(owner, "a"), shard(other, wanted=wanted)], now)
        allotted = allot("a", *shards, settling=hysteresis.settling(now))
        hysteresis.note(shards, allotted, now)
        if allotted[other].desired:
            owner = other
            moves.append(now)
    assert moves == list(range(11, 30, int(SETTLING_SECONDS)))


def test_shards_are_disjoint_keep_their_limits_and_come_to_rest():
    for seed in range(300):
        draw = random.Random(seed)

        def some(draw=draw):
            return "".join(draw.sample("abcdefghijz", draw.randrange(6)))

        sites = [
            ShardableNode(
                n,
                draw.choice(["", "r", "s"]),
                {},
                draw.choice([0, 8]),
                draw.randrange(2),
                draw.random(),
            )
            for n in "abcdefghij"
        ]
        least, most = draw.randrange(3), draw.randrange(2, 9)
        limited = DEFAULT_CONFIG.replace("minNodes: 1", f"minNodes: {least}, maxNodes: {most}")
        config, least, most = draw.choice([(limited, least, most), (VOLCANOS, 1, 2)])
        shards = [
            shard(
                name,
                some(),
                some(),
                waiting_since=draw.choice([EARLY, LATE]),
                new=draw.random() < 0.3,
            )
            for name in (AGENT, f"{AGENT}.1", BATCH, f"{BATCH}.2")
        ]
        rounds = []
        for _ in range(4):
            rounds.append(allotted := allot(sites, *shards, config=config))
            shards = [s._replace(new=False, **allotted[s.name]._asdict()) for s in shards]
            assert sorted(n for a in allotted.values() for n in a.desired) == list("abcdefghij")
            assert least <= len(allotted[AGENT].desired | allotted[f"{AGENT}.1"].desired) <= most
        assert rounds[-1] == rounds[-2], seed


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ("[]", "too few items; give at least 1$"),
        ("a", "^schedulerConfigs: should be a list$"),
        ("[a]", "0: should be a mapping of keys to values$"),
        ("[{}]", "0.name: is required$"),
        ("[{name: a, policies: [demand]}]", "policies.0: should be a mapping"),
        ("[{name: a, policies: [{weight: 1}]}]", "policies.0: needs the key 'name'$"),
        ("[{name: a}, {name: a}]", "the same name"),
        ("[{name: a.b}]", "schedulerConfigs.0.name"),
        ("[{name: a, minNodes: 1}]", "older field minNodes"),
        ("[{name: a, policies: [{name: warmth}]}]", "unknown name 'warmth'; did you mean 'warmup'"),
        ("[{name: a, policies: [{name: warmup, weight: -1}]}]", "weight"),
        ("[{name: a, policies: [{name: warmup, arguments: {maxNodes: 1}}]}]", "unknown key"),
        ("[{name: a, policies: [{name: warmup}, {name: demand}]}]", "only with node-limit"),
        ("[{name: a, policies: [{name: allocation-rate, arguments: {minCPUUtil: 1}}]}]", "above"),
        ("[", "broken YAML"),
    ],
)
def test_a_wrong_config_is_refused_with_its_cause(entries, cause):
    with pytest.raises(UserError, match=cause):
        parse_config(f"schedulerConfigs: {entries}")
