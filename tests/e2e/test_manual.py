"""The manual's manifests are accepted, and its tutorials work as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.e2e.harness import eventually
from volcano_py.sandbox.process import Process

DOCS = Path(__file__).parents[2] / "docs"
_BLOCK = re.compile(r"(?:`([\w.-]+)`:\n\n)?^```(\w*)\n(.*?)^```", re.M | re.S)


def test_the_api_server_accepts_every_manifest(cluster, stored_kinds):
    served = {(kind.api_version, kind.name) for kind in stored_kinds}
    manifests = [
        manifest
        for page in sorted(DOCS.rglob("*.md"))
        for _, language, text in _BLOCK.findall(page.read_text())
        if language == "yaml" and text.startswith("apiVersion")
        for manifest in yaml.safe_load_all(text)
    ]
    checked = [m for m in manifests if (m["apiVersion"], m["kind"]) in served]
    skipped = {m["apiVersion"] for m in manifests if m not in checked}
    assert all(re.search(r"\.k8s\.io/v1(alpha|beta)", version) for version in skipped)  # Gated.
    for manifest in checked:
        manifest["metadata"].pop("namespace", None)
    text = yaml.safe_dump_all(checked)
    done = cluster.kubectl("create", "--dry-run=server", "--validate=strict", "-f-", input=text)
    assert len(done.stdout.splitlines()) == len(checked) > 20


@pytest.mark.parametrize("page", sorted(DOCS.glob("tutorials/*.md")), ids=lambda page: page.stem)
def test_a_tutorial_shows_what_happens(page, tmp_path):
    """A `sh` block is run once. A `console` block is run until it prints what the page shows."""
    (_, _, start), *steps = _BLOCK.findall(page.read_text())
    flags = re.search(r"volcano-py sandbox([^#\n]*)", start)[1].split()
    command = [sys.executable, "-m", "volcano_py", "sandbox", *flags]
    sandbox = Process(command, tmp_path / "sandbox.log", ready=lambda: "Ctrl-C" in sandbox.log)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "KUBECACHEDIR": str(tmp_path / "cache")}

    def run(script):
        exports = re.findall(r"export .*\n", sandbox.log)
        shell = ["sh", "-ec", "".join([*exports, script])]
        done = subprocess.run(shell, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return _words(done.stdout)

    try:
        sandbox.start()
        for file_name, language, text in steps:
            if language == "yaml":
                (tmp_path / file_name).write_text(text)
            elif language == "sh":
                run(text)
            else:
                line, _, shown = text.removeprefix("$ ").partition("\n")
                eventually(lambda line=line: run(line), _words(shown), seconds=120)
    finally:
        sandbox.stop()


def _words(text):
    return [line.split() for line in text.splitlines()]
