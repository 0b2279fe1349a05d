"""Asking what the commands are imports none of them."""

import os
import subprocess
import sys

import click
import pytest

from volcano_py.cli.main import main

HEAVY = {"aiohttp", "cryptography", "kopf", "numpy", "pydantic", "rich", "uvloop", "yaml"}
PROGRAM = """
import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
from volcano_py.cli.main import main
main(prog_name="volcano-py")
"""
TAB = {"_VOLCANO_PY_COMPLETE": "bash_complete", "COMP_WORDS": "volcano-py q", "COMP_CWORD": "1"}


@pytest.mark.parametrize(
    ("arguments", "environment", "expected"),
    [(["--help"], {}, "topology"), (["--version"], {}, "version"), ([], TAB, "plain,queue")],
)
def test_nothing_heavy_is_imported(arguments, environment, expected):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    )
    imported = set(done.stderr.split())
    assert expected in done.stdout and "click" in imported
    assert imported & HEAVY == set()
    assert [name for name in imported if name.startswith("volcano_py.cli.commands.")] == []


def test_help_says_of_each_command_what_the_command_says():
    context = click.Context(main)
    imported = {name: main.get_command(context, name) for name in main.list_commands(context)}
    ours, expected = click.HelpFormatter(), click.HelpFormatter()
    main.format_commands(context, ours)
    click.Group(commands=imported).format_commands(context, expected)
    assert ours.getvalue() == expected.getvalue()
