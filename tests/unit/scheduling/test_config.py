import logging

import pytest

from volcano_py import metrics
from volcano_py.errors import UserError
from volcano_py.runtime.config_file import ConfigFile
from volcano_py.scheduling.config import parse_config, review_config

GOOD = """\
actions: enqueue, allocate
tiers:
- plugins:
  - name: binpack
    enableNodeOrder: true
    arguments:
      binpack.weight: 10
      binpack.resources: nvidia.com/gpu
      binpack.resources.nvidia.com/gpu: 2.5
"""
BOMB = "a: &a [x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)
WRONG = {
    "action": (("allocate", "alocate"), "1:1: actions: unknown action 'alocate'; did you mean 'al"),
    "no allocate": ((", allocate", ""), "1:1: actions: without 'allocate'"),
    "plugin": (("name: binpack", "name: binpak"), "4:5: tiers[0].plugins[0].name: unknown plugin"),
    "Volcano's plugin": (("name: binpack", "name: extender"), "plugin 'extender' is not supported"),
    "flag": (("NodeOrder", "NodeOrdr"), "did you mean 'enableNodeOrder'?"),
    "flag's type": (("true", "7"), "5:5: tiers[0].plugins[0].enableNodeOrder: should be true or"),
    "hierarchy": (("NodeOrder", "Hierarchy"), "enableHierarchy is not supported on 'binpack'"),
    "argument": (("k.weight", "k.wieght"), "did you mean 'binpack.weight'?"),
    "text": (("10", "ten"), "7:7: tiers[0].plugins[0].arguments.binpack.weight: should be a num"),
    "boolean": (("10", "yes"), "should be a number, not 'True'"),
    "negative": (("10", "-1"), "should be greater than or equal to 0"),
    "not a number": (("10", ".nan"), "7:7:"),
    "resource's weight": (("2.5", "much"), "9:7:"),
    "unlisted resource": (("gpu: 2.5", "npu: 2.5"), "is not in binpack.resources; list it there"),
    "top key": (("actions", "action"), "1:1: action: unknown key 'action'; did you mean 'actions'"),
    "tier key": (("- plugins", "- plugin"), "did you mean 'plugins'?"),
    "repeated key": (("tiers:", "actions: allocate\ntiers:"), "2:1: 'actions' is given twice"),
    "repeated plugin": (("  - name", "  - name: binpack\n  - name"), "is listed twice"),
    "indentation": (("    arguments", "   arguments"), "6:4: broken YAML"),
    "indented by a tab": (("  - name", "\t- name"), "4:1: broken YAML"),
    "two documents": (("tiers:", "---\ntiers:"), "3:1: a second document begins here"),
    "no name": (("name: binpack", "name:"), "plugins[0].name: is required"),
    "tag": (("true", "!!bool x"), "broken YAML"),
    "empty": ((GOOD, "# nothing\n"), "is empty"),
    "a list": ((GOOD, "- allocate"), "should be a mapping"),
    "aliases": ((GOOD, BOMB), "expands to more than 100,000 values"),
    "nesting": ((GOOD, "[" * 5000), "is nested more than 32 deep"),
    "size": ((GOOD, "#" * 2**21), "is larger than 1 MiB"),
}


@pytest.mark.parametrize(("edit", "message"), WRONG.values(), ids=WRONG)
def test_a_wrong_config_is_refused_in_one_line_with_its_place(edit, message):
    with pytest.raises(UserError) as refused:
        parse_config(GOOD.replace(*edit), "s.conf")
    assert str(refused.value).startswith("s.conf:")
    assert message in str(refused.value)
    assert "\n" not in str(refused.value)


@pytest.mark.parametrize(
    "source",
    [
        GOOD.encode(),
        GOOD.replace("10", '"10"').replace("2.5", "'2.5'").replace("true", '"true"').encode(),
        GOOD.replace("\n", "\r\n").encode(),
        GOOD.encode("utf-8-sig"),
        GOOD.encode("utf-16"),
        GOOD.replace(": ", ":\t").replace("\n", "\t# why\n").encode(),
        f"---\n{GOOD}---\n# end\n".encode(),
    ],
    ids=["plain", "quoted", "CRLF", "BOM", "UTF-16", "tabs", "document marks"],
)
def test_spellings_of_one_config_read_the_same(source):
    config = parse_config(source)
    ((binpack,),) = config.tiers
    assert config.actions == ("enqueue", "allocate")
    assert binpack.flags == {"enableNodeOrder": True}
    assert binpack.arguments.weight == 10
    assert binpack.arguments.by_resource == {"cpu": 1, "memory": 1, "nvidia.com/gpu": 2.5}


def test_a_bad_reload_keeps_the_old_config_and_is_reported_once(tmp_path, caplog):
    path = tmp_path / "s.conf"
    path.write_text(GOOD)
    file = ConfigFile(path)
    errors = metrics.CONFIG_RELOADS.labels("error")._value
    before = errors.get()
    for spoil in (lambda: path.write_text("actions: alocate"), path.unlink):
        spoil()
        assert [file.reload(), file.reload()] == [False, False]
    assert file.config.actions == ("enqueue", "allocate")
    assert errors.get() - before == 2
    assert [record.levelno for record in caplog.records] == [logging.ERROR] * 2
    path.write_text("actions: allocate")
    assert file.reload()
    assert file.config.actions == ("allocate",)


@pytest.mark.parametrize("entry", ["{name: proportion, enableHierarchy: true}", "{name: capacity}"])
def test_namespace_queues_refuse_a_config_that_would_ignore_their_shares(tmp_path, caplog, entry):
    path, text = tmp_path / "s.conf", "actions: allocate\ntiers: [{plugins: [%s]}]"
    path.write_text(text % "{name: capacity, enableHierarchy: true}")
    file = ConfigFile(path, tenants=True)
    good = file.config
    path.write_text(text % entry)
    assert not file.reload()
    assert file.config is good
    assert "keeping the previous config: the feature gate NamespaceQueue needs" in caplog.text
    with pytest.raises(UserError, match="capacity with enableHierarchy"):
        ConfigFile(path, tenants=True)


def with_predicates(more):
    return f"{GOOD}  - name: predicates\n    {more}\n"


SKIPPED = {
    "a stray key": (GOOD + "logLevel: 4\n", "10:1: logLevel: has no effect"),
    "a flag with no value": (with_predicates("enablePredicate:"), "it has no value"),
    "an argument with no value": (
        with_predicates("arguments: {predicate.NodePortsEnable: }"),
        "it has no value",
    ),
    "a stray mapping": (GOOD + "owner: {team: ml}\n", "owner: has no effect"),
    "a tier's name": (GOOD.replace("- plugins", "- name: first\n  plugins"), "tiers[0].name: has"),
    "a feature that is off": (
        with_predicates("arguments: {predicate.GPUSharingEnable: false}"),
        "predicate.GPUSharingEnable: has no effect",
    ),
    "an unknown switch that is off": (with_predicates("enableTeleport: false"), "is unknown"),
    "a misspelt flag with no effect": (with_predicates("enabledPreemptable: true"), "if it means"),
    "no source of metrics": (GOOD + 'metrics: {type: "", address: ""}\n', "metrics: has no effect"),
    "a source that nothing reads": (GOOD + "metrics: {type: elasticsearch}\n", "metrics: has no"),
    "a vendor's action": (GOOD + "configurations: [name: init-params]\n", "there is no action"),
    "an old place": (
        GOOD + "configurations: [{name: enqueue, arguments: {overcommit-factor: 2}}]\n",
        "only the plugin overcommit reads it",
    ),
}


@pytest.mark.parametrize(("text", "note"), SKIPPED.values(), ids=SKIPPED)
def test_what_cannot_change_a_placement_is_skipped_with_a_note(text, note):
    config = parse_config(text, "s.conf")
    (given,) = config.notes
    assert note in given
    assert config.tiers[0][0] == parse_config(GOOD).tiers[0][0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_predicates("arguments: {predicate.GPUSharingEnable: true}"), "share GPUs through"),
        (with_predicates("arguments: {predicate.NodePortEnable: false}"), "did you mean"),
        (with_predicates("arguments: {threshold: 3}"), "unknown key 'threshold'"),
        (with_predicates("predicate.NodePortsEnable: false"), "check its indentation"),
        (GOOD + "- name: gang\n", "check its indentation"),
        (GOOD + "plugins: [name: gang]\n", "check its indentation"),
        (GOOD + "configurations: [name: alocate]\n", "did you mean 'allocate'"),
        (GOOD + "  - name: volcano-npu_v6.0.RC1_linux-x86_64\n", "-volcanoType=false"),
        (GOOD + "  - name: numa-aware\n", "topologyManagerPolicy"),
        (GOOD + "  - {name: drf, enableHierarchy: true}\n", "spec.parent"),
        (GOOD + "".join(f"k{n}: 1\n" for n in range(300)), "more than 200 settings"),
    ],
    ids=lambda value: value[-40:],
)
def test_what_might_change_a_placement_is_refused_with_the_remedy(text, message):
    with pytest.raises(UserError, match=message):
        parse_config(text)


def test_a_review_lists_every_finding_once():
    text = GOOD.replace("enqueue", "enque").replace("10", "ten").replace("2.5", "much")
    review = review_config(text + "  - name: gnag\n  - 7\nlogLevel: 4\n", "s.conf")
    assert [str(error).split(":")[1] for error in review.errors] == ["1", "7", "9", "10", "11"]
    assert len(review.notes) == 1
