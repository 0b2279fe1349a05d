import asyncio
import re
import ssl

import pytest

from tests.fabric_server import FabricServer, host_port, switch_port
from volcano_py.api.hypernode import DNS_SUBDOMAIN
from volcano_py.controllers.topology.settings import enabled_sources
from volcano_py.controllers.topology.sources import discoverers, endpoint
from volcano_py.errors import UserError
from volcano_py.sandbox.certificates import write_certificate

LOGIN = {"username": "admin", "password": "secret"}
LEVELS = [{"nodeLabel": key} for key in ("spine", "rack", "kubernetes.io/hostname")]
RACKED = {
    "a": {"rack": "R_1", "spine": "s"},
    "b": {"rack": "R_1", "spine": "s"},
    "c": {"rack": "r2", "spine": "s"},
    "d": {"rack": "r3"},
    "e": {"spine": "s"},
}


@pytest.fixture
def fabric():
    with FabricServer() as server:
        yield server


def discover(source, config, credentials=LOGIN, nodes=(), existing=()):
    given = {"config": config, "credentials": credentials, "existing": list(existing)}
    found = asyncio.run(discoverers()[source](nodes=dict(nodes), **given))
    assert all(re.fullmatch(DNS_SUBDOMAIN, name) for name in members(found))
    return found


def members(found):
    return {
        m["metadata"]["name"]: [
            each["selector"]["exactMatch"]["name"] for each in m["spec"]["members"]
        ]
        for m in found
    }


def drawn(found):
    """The tree as nested brackets, without the HyperNodes' names."""
    by_name = members(found)

    def draw(names):
        return " ".join(sorted(f"({draw(by_name[n])})" if n in by_name else n for n in names))

    return draw(by_name.keys() - {name for names in by_name.values() for name in names})


def from_labels(nodes, existing=(), **types):
    return discover(
        "label", {"networkTopologyTypes": types or {"GPU": LEVELS}}, {}, nodes, existing
    )


def test_labels_give_a_hypernode_per_value_and_a_chain_ends_at_a_missing_label():
    found = from_labels(RACKED)
    assert drawn(found) == "((a b) (c)) (d)"
    assert re.fullmatch(r"hypernode-gpu-tier1-\w{5}", found[0]["metadata"]["name"])
    assert (found[0]["metadata"]["labels"], found[0]["spec"]["tierName"]) == (
        {"rack": "R_1"},
        "rack",
    )


def test_label_names_do_not_depend_on_other_racks_and_existing_ones_are_kept():
    (alone,) = from_labels({"d": RACKED["d"]})
    assert alone in from_labels(RACKED)
    alone["metadata"]["name"] = "hypernode-gpu-tier1-older"
    assert members(from_labels(RACKED, [alone]))["hypernode-gpu-tier1-older"] == ["d"]


def test_thousands_of_racks_get_distinct_names():
    assert len(members(from_labels({f"n{n}": {"rack": str(n)} for n in range(4000)}))) == 4000


def test_a_bad_type_is_skipped_and_keeps_what_it_had(caplog):
    before = from_labels(RACKED)
    assert from_labels(RACKED, before, gpu=LEVELS + LEVELS, **{"x" * 21: LEVELS}) == before
    assert "repeats a label" in caplog.text and "at most 20" in caplog.text


def test_ufm_merges_the_leaves_that_share_a_node_under_one_spine(fabric):
    cables = [("a", "MF0;Leaf_1"), ("a", "l2"), ("B.example.com", "l2"), ("c", "l3"), ("?", "l4")]
    fabric.reply = [*(host_port(*cable) for cable in cables), {"description": None, "tier": 1}]
    found = discover("ufm", {"endpoint": fabric.url + "/"}, nodes={"b": {}})
    assert drawn(found) == "((a b) (c))"
    assert "spine-hn" in members(found)
    assert fabric.requests == [("/ufmRest/resources/ports", "Basic YWRtaW46c2VjcmV0")]


def test_ufm_keeps_spines_apart_when_it_lists_switch_ports(fabric):
    links = [("l1", "s1"), ("l2", "s1"), ("l3", "s2"), ("s1", "core"), ("s2", "core")]
    fabric.reply = [host_port(host, f"l{number}") for number, host in enumerate("abc", 1)]
    fabric.reply += [switch_port(*ends) for link in links for ends in (link, link[::-1])]
    fabric.reply.append(switch_port("l3", "c HCA-1"))
    assert drawn(discover("ufm", {"endpoint": fabric.url})) == "(((a) (b)) ((c)))"


RACKS = {"l1": "ab", "l2": "cd", "l3": "ef", "l4": "gh"}
UPLINKS = {"l1": "s1", "l2": "s1", "l3": "s2", "l4": "s2", "s1": "core", "s2": "core"}
THREE_TIERS = "(((a b) (c d)) ((e f) (g h)))"


def three_tiers(fabric, source, more_hosts, nodes):
    cables = [(host, leaf) for leaf, hosts in RACKS.items() for host in hosts] + more_hosts
    links = [ends for link in UPLINKS.items() for ends in (link, link[::-1])]
    fabric.reply = [host_port(*cable) for cable in cables] + [switch_port(*ends) for ends in links]
    if source == "roce":
        switches = [
            {"name": name, "neighbors": [{"systemName": n} for n, s in cables + links if s == name]}
            for name in (*UPLINKS, "core")
        ]
        fabric.reply = {"version": 1, "switches": switches}
    return drawn(discover(source, {"endpoint": fabric.url}, nodes=dict.fromkeys(nodes)))


@pytest.mark.parametrize("source", ["ufm", "roce"])
@pytest.mark.parametrize(("switch", "nodes"), [("s1", ""), ("core", ""), ("s1", "x")])
def test_a_host_on_a_spine_does_not_change_the_tree(fabric, source, switch, nodes):
    assert three_tiers(fabric, source, [("x", switch)], "abcdefgh" + nodes) == THREE_TIERS


@pytest.mark.parametrize("nodes", ["", "ab"])
def test_ufm_keeps_racks_whose_hosts_have_not_joined_the_cluster(fabric, nodes):
    assert three_tiers(fabric, "ufm", [("x", "s1")], nodes) == THREE_TIERS


def test_a_leaf_with_more_spines_than_nodes_stays_a_leaf(fabric):
    fabric.reply = [host_port(*c) for c in (("a", "l1"), ("b", "l2"), ("x", "s1"), ("y", "s2"))]
    fabric.reply += [switch_port(leaf, spine) for leaf in ("l1", "l2") for spine in ("s1", "s2")]
    found = discover("ufm", {"endpoint": fabric.url}, nodes={"a": {}, "b": {}})
    assert drawn(found) == "((a) (b))"


def test_a_new_switch_renames_nothing(fabric):
    fabric.reply = [host_port("a", "l5"), host_port("b", "l6")]
    before = discover("ufm", {"endpoint": fabric.url})
    fabric.reply += [host_port("b", "l0"), host_port("c", "l1")]
    after = members(discover("ufm", {"endpoint": fabric.url}, existing=before))
    assert len(after) == 4
    assert [after[name] for name in members(before)][:2] == [["a"], ["b"]]


@pytest.mark.parametrize(("credentials", "token"), [({}, "inline"), ({"token": "kept\n"}, "kept")])
def test_roce_reads_neighbour_tables_and_ignores_what_is_not_a_node(fabric, credentials, token):
    tables = {
        "t1": "a b.dc s1 storage",
        "t2": "c s1 storage",
        "t3": "d",
        "s1": "router",
        "s2": "t3",
    }
    switches = [
        {"name": name, "neighbors": [{"systemName": peer} for peer in peers.split()]}
        for name, peers in tables.items()
    ]
    fabric.reply = {"version": 1, "switches": switches}
    config = {"endpoint": f"{fabric.url}/lldp", "token": "inline"}
    assert drawn(discover("roce", config, credentials, RACKED)) == "((a b) (c)) ((d))"
    assert fabric.requests == [("/lldp", f"Bearer {token}")]


@pytest.mark.parametrize("source", ["ufm", "roce"])
@pytest.mark.parametrize(
    ("status", "reply", "cause"),
    [
        (401, [], "answered HTTP 401"),
        (302, [], "answered HTTP 302"),
        (200, b"", "unreadable"),
        (200, b'[{"system_name": "a"', "unreadable"),
        (200, {"version": 2, "switches": []}, "unreadable"),
        (200, b" " * (2**20 + 1), "exceeds 1 MiB"),
        (None, [], "did not answer"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_reply_is_an_error_that_names_its_cause(
    fabric, monkeypatch, source, status, reply, cause
):
    monkeypatch.setattr(endpoint, "MAX_BYTES", 2**20)
    monkeypatch.setattr(endpoint, "TIMEOUT_SECONDS", 30 if status else 0.05)
    fabric.status, fabric.reply = status, reply
    with pytest.raises(UserError, match=cause):
        discover(source, {"endpoint": fabric.url})
    assert len(fabric.requests) <= 1


def test_https_is_the_default_and_its_certificate_is_checked_unless_told_otherwise(tmp_path):
    write_certificate(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "tls.crt", tmp_path / "tls.key")
    with FabricServer(tls) as fabric:
        fabric.reply = [host_port("a", "leaf")]
        config = {"endpoint": fabric.url.removeprefix("https://")}
        with pytest.raises(UserError, match="CERTIFICATE_VERIFY_FAILED"):
            discover("ufm", config)
        assert drawn(discover("ufm", config | {"insecureSkipVerify": True})) == "((a))"


def test_a_bad_endpoint_or_login_sends_nothing(fabric):
    for url, credentials, cause in (
        (fabric.url.replace("http", "ftp"), LOGIN, "config.endpoint: should be an http or https"),
        (fabric.url.replace("//", "//me:pw@"), LOGIN, "should hold no credentials"),
        (fabric.url, {}, "a username and a password"),
    ):
        with pytest.raises(UserError, match=cause):
            discover("ufm", {"endpoint": url}, credentials)
    assert not fabric.requests


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ("[{source: lable, enabled: true}]", "did you mean 'label'"),
        ("[{source: ufm, enable: true}]", "0.enable: unknown key"),
        ("[{source: ufm, interval: soon}]", "interval: 'soon' is not a duration"),
        ("[{source: ufm, interval: 0s}]", "at least 1s"),
        ("[&a {source: ufm, enabled: true}, *a]", "enabled twice"),
        ("[{source: ufm, credentials: {secretRef: {name: ''}}}]", "secretRef.name"),
        ("[{enabled: !!bool x}]", "broken YAML"),
        ("[{source: ufm, interval: !!timestamp x}]", "'x' is not a duration"),
        ("[{token: hunter2", r"conf:1:\d+: broken YAML; check"),
    ],
)
def test_a_bad_config_names_its_fault(entries, cause):
    with pytest.raises(UserError, match=cause):
        enabled_sources(f"networkTopologyDiscovery: {entries}", discoverers())


def test_another_package_adds_a_source_through_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "cmdb.py").write_text(
        "async def discover(*, config, **_):\n"
        "    return [{'metadata': {'name': config['name']}, 'spec': {'members': []}}]"
    )
    (tmp_path / "cmdb-1.dist-info").mkdir()
    (tmp_path / "cmdb-1.dist-info/entry_points.txt").write_text(
        "[volcano_py.discoverers]\ncmdb = cmdb:discover\nbroken = absent:discover"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert list(members(discover("cmdb", {"name": "row-7"}))) == ["row-7"]
    with pytest.raises(ModuleNotFoundError):
        discover("broken", {})
