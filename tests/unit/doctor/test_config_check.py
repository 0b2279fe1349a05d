import json

import pytest
from click.testing import CliRunner

from volcano_py.cli.main import main
from volcano_py.scheduling.config import DEFAULT_CONFIG

WRONG = "actions: alocate\nlogLevel: 3\ntiers: [plugins: [name: gnag, name: extender]]\n"
CONFIG_MAP = json.dumps({"kind": "ConfigMap", "data": {"volcano-scheduler.conf": WRONG}})


@pytest.fixture
def check(tmp_path):
    def run(content, *flags, name="s.conf"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        result = CliRunner().invoke(main, ["config", "check", str(tmp_path / name), *flags])
        return result.exit_code, result.output

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_problem_and_every_ignored_setting_is_listed_at_once(check, encoding):
    status, output = check(WRONG.replace("\n", "\r\n").encode(encoding))
    assert status == 1
    assert output.endswith("3 errors, 0 warnings, 1 note\n")
    assert all(word in output for word in ("'allocate'?", "'gang'?", "Python plugin", "s.conf:2:1"))


def test_a_note_alone_is_no_failure(check):
    status, output = check(DEFAULT_CONFIG + "logLevel: 3", "-o", "json")
    assert status == 0
    assert [each["level"] for each in json.loads(output)["findings"]] == ["ok", "note"]


def test_the_agents_config_is_known_by_a_flag_or_by_its_name(check):
    assert "only allocates" in check(DEFAULT_CONFIG, "--agent")[1]
    assert "only allocates" in check(DEFAULT_CONFIG, name="agent-scheduler.conf")[1]


@pytest.mark.parametrize(
    ("text", "summary"),
    [
        ("schedulerConfigs: [{name: a, minNodes: 0}]", "0 errors, 0 warnings, 1 note"),
        ("schedulerConfigs: [name: A, {name: b, polices: []}]", "2 errors"),
        ("networkTopologyDiscovery: [{source: ufm, enabled: true, config: {url: x}}]", "2 errors"),
        ("networkTopologyDiscovery: []", "0 errors"),
        (CONFIG_MAP, "3 errors"),
        (f"kind: Service\n---\n{CONFIG_MAP}\n---\nkind: ConfigMap\n---\n", "3 errors"),
        (f"kind: List\nitems: [7, {CONFIG_MAP}, {CONFIG_MAP}]", "3 errors"),
        ("kind: ConfigMap\ndata: {other: x}", "1 error,"),
        *((text, "1 error,") for text in ("", "[", "- a", "7", "kind: ConfigMap", "a: b")),
    ],
)
def test_each_kind_of_file_is_checked_as_what_it_is(check, text, summary):
    assert check(text)[1].splitlines()[-1].startswith(summary)


def test_helm_values_are_not_mistaken_for_a_config(check):
    status, output = check("custom: {scheduler_replicas: 2}")
    assert (status, "helm template" in output, "allocate" in output) == (1, True, False)


def test_a_missing_file_does_not_hide_the_others(check):
    status, output = check(WRONG, "no-such.conf")
    assert (status, "no-such.conf: cannot read it" in output, "4 errors" in output) == (
        1,
        True,
        True,
    )
