import pytest
import yaml

from volcano_py.errors import UserError
from volcano_py.kube.access.kubeconfig import ClusterEntry
from volcano_py.kube.access.proxies import proxy_for
from volcano_py.kube.credentials import Credentials

SERVER = "https://127.0.0.1:1"


def kubeconfig(folder, current):
    def context(name):
        return {"name": name, "context": {"cluster": "local", "namespace": f"of-{name}"}}

    config = {
        "clusters": [{"name": "local", "cluster": {"server": SERVER}}],
        "contexts": [context("a"), context("b")],
        "current-context": current,
    }
    (path := folder / "kubeconfig").write_text(yaml.safe_dump(config))
    return str(path)


@pytest.mark.parametrize(
    ("current", "named", "namespace"), [("a", None, "of-a"), ("a", "b", "of-b"), ("", "b", "of-b")]
)
def test_a_named_context_needs_no_current_one(tmp_path, current, named, namespace):
    credentials = Credentials(kubeconfig(tmp_path, current), named)

    assert (credentials.server, credentials.namespace) == (SERVER, namespace)


def test_an_empty_kubeconfig_is_an_error_that_names_it(tmp_path):
    (path := tmp_path / "empty").touch()

    with pytest.raises(UserError, match=r"from .*empty: no current-context"):
        Credentials(str(path))


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("example.com", "example.com", True),
        ("Example.COM", "api.example.com", True),
        ("example.com", "badexample.com", False),
        (".example.com", "api.example.com", True),
        (".example.com", "example.com", False),
        ("*.example.com", "api.example.com", True),
        ("example.com:443", "example.com", True),
        ("example.com:443", "example.com:6443", False),
        ("10.96.0.0/12", "10.96.0.1", True),
        ("0.1", "10.96.0.1", False),
        ("fd00::/108", "[fd00::1]", True),
        ("fd00::1", "[fd00::1]:6443", True),
        ("[fd00::1]:443", "[fd00::1]", True),
        (",", "example.com.", False),
        ("", "localhost", True),
        ("", "[::1]", True),
    ],
)
def test_no_proxy_names_hosts_domains_ports_and_ranges(monkeypatch, no_proxy, host, direct):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    monkeypatch.delenv("no_proxy", raising=False)

    assert (proxy_for(ClusterEntry(server=f"https://{host}")) is None) == direct
