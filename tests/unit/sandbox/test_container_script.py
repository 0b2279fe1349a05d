"""How a simulated kubelet reads a container's run time and exit code."""

import shlex
from math import inf

import pytest

from volcano_py.sandbox.kubelet.script import EXIT_CODE, RUN_SECONDS, script_of


@pytest.mark.parametrize(
    ("command", "seconds", "exit_code"),
    [
        ("", inf, 0),
        ("python train.py", inf, 0),
        ("sleep infinity", inf, 0),
        ("sleep 5", 5, 0),
        ("/bin/sleep 1.5m", 90, 0),
        ("exit 3", 0, 3),
        ("false", 0, 1),
        ("sh -c 'sleep 2; exit 4'", 2, 4),
        ("/bin/bash -ec 'echo go && sleep 1 && sleep 2'", 3, 0),
        ("sh -e -c 'sleep 1\nexit 2\n'", 1, 2),
        ("sh -c 'false && sleep 9'", 0, 1),
        ("sh -c 'exit 1; sleep 9'", 0, 1),
        ("sh -c 'while true; do sleep 1; done'", inf, 0),
    ],
)
def test_a_command_is_read_as_a_shell_would_run_it(command, seconds, exit_code):
    assert script_of(shlex.split(command), {}) == (seconds, exit_code)


def test_annotations_win_over_the_command():
    command = ["sh", "-c", "sleep 5; exit 1"]
    assert script_of(command, {RUN_SECONDS: "2"}) == (2, 1)
    assert script_of(command, {EXIT_CODE: "0"}) == (5, 0)
    assert script_of([], {EXIT_CODE: "9"}) == (0, 9)


@pytest.mark.parametrize(
    ("key", "value"),
    [(RUN_SECONDS, "-1"), (RUN_SECONDS, "nan"), (EXIT_CODE, "256"), (EXIT_CODE, "")],
)
def test_an_unreadable_annotation_is_named(key, value):
    with pytest.raises(ValueError, match=key):
        script_of([], {key: value})
