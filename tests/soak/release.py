"""An earlier release, from which a soak upgrades."""

import hashlib
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import yaml

from volcano_py.sandbox.tools import cache_folder

_REPOSITORY = Path(__file__).parents[2]


class Release(NamedTuple):
    source: Path
    python: Path
    """Has the libraries of that release's lock file."""

    @property
    def chart(self):
        return self.source / "charts" / "volcano-py"

    def definitions(self):
        return [yaml.safe_load(file.read_text()) for file in sorted(self.source.glob("crds/*"))]


def prepare_release(folder_or_commit, scratch):
    """A commit is unpacked from this repository's history into the folder `scratch`."""
    source = Path(folder_or_commit).resolve()
    if not source.is_dir():
        archive = subprocess.check_output(["git", "archive", folder_or_commit], cwd=_REPOSITORY)
        (source := scratch / "release").mkdir()
        subprocess.run(["tar", "-x"], input=archive, cwd=source, check=True)
    lock = source / "requirements.lock"
    venv = cache_folder() / f"release-{hashlib.sha256(lock.read_bytes()).hexdigest()[:12]}"
    if not (installed := venv / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        install = ["install", "--quiet", "--no-deps", "--no-compile", "-r", lock]
        subprocess.run([venv / "bin/pip", *install], check=True)
        installed.touch()
    return Release(source, venv / "bin/python")
