import pytest
import yaml

from volcano_py.errors import UserError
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

    with pytest.raises(UserError, match=r"from .*empty: Invalid kube-config"):
        Credentials(str(path))
