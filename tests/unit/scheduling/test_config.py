import logging

import pytest

from volcano_py import metrics
from volcano_py.errors import UserError
from volcano_py.runtime.config_file import ConfigFile
from volcano_py.scheduling.config import parse_config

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
    "Volcano's plugin": (("name: binpack", "name: tdm"), "plugin 'tdm' is not supported"),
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
    ],
    ids=["plain", "quoted", "CRLF", "BOM", "UTF-16"],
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
