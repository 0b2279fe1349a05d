import re
from pathlib import Path


def test_the_documented_plugin_loads_by_entry_point_and_filters(sim, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text()
    (tmp_path / "my_package.py").write_text(re.findall(r"```python\n(.*?)```", page, re.S)[0])
    info = tmp_path / "my_package-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: my_package\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[volcano_py.plugins]\nq = my_package:Quarantine\n")
    monkeypatch.syspath_prepend(tmp_path)

    sim.configure("actions: allocate\ntiers: [plugins: [name: quarantine]]")
    sim.add_node("a", {"quarantine": "yes"}, cpu=1)
    sim.add_node("b", cpu=1)
    sim.add_gang("job", 2, minimum=1, cpu=1)
    assert sim.run() == {"job-0": "b"}
    assert "1 in quarantine" in str(sim.refusal("job-1"))
