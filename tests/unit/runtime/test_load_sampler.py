"""Reading from a Prometheus that is guarded, and that knows nodes by their addresses."""

import asyncio
import ssl

import pytest

from tests.fabric_server import FabricServer
from volcano_py.api.kinds import Change
from volcano_py.api.node import NODE, NodeObject
from volcano_py.errors import UserError
from volcano_py.runtime.tasks.load_sampler import read_samples
from volcano_py.runtime.tasks.node_addresses import NodeAddresses
from volcano_py.sandbox.certificates import write_certificate
from volcano_py.scheduling.framework.metrics_source import MetricsSource
from volcano_py.simulation.redaction import redacted

LOAD = (0.5, 0.5)


def node(*addresses):
    listed = [{"address": address} for address in addresses]
    return NodeObject(metadata={}, status={"addresses": listed})


@pytest.fixture
def addresses():
    known = NodeAddresses()
    known.apply(Change(NODE, "a", node("10.0.0.1", "fd00::1", "a.internal", "192.0.2.1")))
    known.apply(Change(NODE, "b", node("10.0.0.2", "192.0.2.1", "a")))
    return known


@pytest.mark.parametrize(
    "instance",
    ["a", "a:9100", "10.0.0.1", "10.0.0.1:9100", "fd00::1", "[fd00::1]:9100", "a.internal:9100"],
)
def test_an_instance_is_a_nodes_name_or_address(addresses, instance):
    assert addresses.by_node({instance: LOAD}) == {"a": LOAD}


def test_an_address_that_is_shared_unknown_or_gone_matches_no_node(addresses):
    assert addresses.by_node(dict.fromkeys(["192.0.2.1:9100", "10.0.0.3:9100", ""], LOAD)) == {}
    addresses.apply(Change(NODE, "b", None))
    assert addresses.by_node({"10.0.0.2:9100": LOAD}) == {}


def test_a_snapshot_holds_no_address():
    assert "10.0.0.1" not in str(redacted(node("10.0.0.1")))


@pytest.fixture
def prometheus(tmp_path):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(write_certificate(tmp_path), tmp_path / "tls.key")
    with FabricServer(tls) as server:
        server.reply = {"data": {"result": [{"metric": {"instance": "a"}, "value": [0, "0.5"]}]}}
        yield server


def read(prometheus, **settings):
    return asyncio.run(read_samples(MetricsSource(address=prometheus.url, **settings), 60))


def test_the_ca_is_trusted_and_a_renewed_token_is_sent(prometheus, tmp_path):
    token, tls = tmp_path / "token", {"caFile": str(tmp_path / "tls.crt")}
    for text in ("first\n", "\ufeffsecond\r\n"):
        token.write_text(text)
        assert read(prometheus, bearerTokenFile=str(token), tls=tls) == {"a": LOAD}
    assert [sent for _, sent in prometheus.requests[::2]] == ["Bearer first", "Bearer second"]


def test_the_certificate_is_checked_unless_told_otherwise(prometheus):
    with pytest.raises(UserError, match="CERTIFICATE_VERIFY_FAILED"):
        read(prometheus)
    assert read(prometheus, tls={"insecureSkipVerify": True}) == {"a": LOAD}


def test_a_file_that_cannot_be_used_is_named_and_nothing_is_sent(prometheus, tmp_path):
    with pytest.raises(UserError, match=r"metrics\.bearerTokenFile .*No such file"):
        read(prometheus, bearerTokenFile=str(tmp_path / "missing"))
    with pytest.raises(UserError, match=r"metrics\.tls\.caFile .*tls\.key"):
        read(prometheus, tls={"caFile": str(tmp_path / "tls.key")})
    assert not prometheus.requests
