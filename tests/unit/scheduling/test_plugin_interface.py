import re
from pathlib import Path

import pytest

from volcano_py.errors import UserError
from volcano_py.scheduling.config import DEFAULT_CONFIG, parse_config
from volcano_py.testing import Harness


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(source, package):
        (tmp_path / f"{package}.py").write_text(source)
        info = tmp_path / f"{package}-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[volcano_py.plugins]\nq = {package}:Quarantine\n")
        monkeypatch.syspath_prepend(tmp_path)

    return install


def test_the_documented_plugin_loads_by_entry_point_and_filters(sim, install):
    page = (Path(__file__).parents[3] / "docs/how-to/write-a-plugin.md").read_text()
    install(re.findall(r"```python\n(.*?)```", page, re.S)[0], "my_package")

    sim.configure("actions: allocate\ntiers: [plugins: [name: quarantine]]")
    sim.add_node("a", {"quarantine": "yes"}, cpu=1)
    sim.add_node("b", cpu=1)
    sim.add_gang("job", 2, minimum=1, cpu=1)
    assert sim.run() == {"job-0": "b"}
    assert "1 in quarantine" in str(sim.refusal("job-1"))


def test_the_documented_test_passes(install):
    page = (Path(__file__).parents[3] / "docs/how-to/write-a-plugin.md").read_text()
    plugin, test, zone = re.findall(r"```python\n(.*?)```", page, re.S)
    install(plugin, "my_package")
    names = {"__name__": "example"}
    exec(plugin + test + zone, names)
    names["test_pods_keep_off_quarantined_nodes"]()

    cluster = Harness("actions: allocate\ntiers: [plugins: [name: zone]]", plugins=[names["Zone"]])
    for name in ("east", "west"):
        cluster.add_node(name, {"zone": name})
        cluster.add_pod(f"for-{name}", annotations={"example.com/zone": name}, cpu=1)
    assert cluster.run() == {"for-east": "east", "for-west": "west"}


def test_a_broken_package_stops_only_a_config_that_may_need_it(install):
    install("import a_missing_library", "broken_package")

    assert parse_config(DEFAULT_CONFIG).tiers
    with pytest.raises(UserError, match=r"broken_package:Quarantine.*'a_missing_library'"):
        parse_config("actions: allocate\ntiers: [plugins: [name: quarantine]]")
