"""The Kubernetes programs that a sandbox runs: a release from conda-forge, or a user's folder."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from volcano_py.errors import UserError
from volcano_py.sandbox import tools

_RELEASES = {"1.30": "1.30.3", "1.31": "1.31.4", "1.32": "1.32.3", "1.33": "1.33.4"}
_RELEASES["1.34"] = tools.KUBERNETES_VERSION
_OLDEST = (1, 30)
_PROGRAMS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")


class Kubernetes(NamedTuple):
    folder: Path
    etcd: Path
    version: tuple[int, int]


def find_kubernetes(choice: str | Path) -> Kubernetes:
    """`choice` is a version, such as "1.33" or "1.33.4", or else a folder of programs."""
    if isinstance(choice, Path) or not (found := re.fullmatch(r"v?((\d+)\.(\d+)(\.\d+)?)", choice)):
        return _in_folder(Path(choice).absolute())
    version = _supported(found[2], found[3])
    release = found[1] if found[4] else _RELEASES.get(found[1])
    if release is None:
        raise UserError(
            f"no release of Kubernetes {found[1]} is known; give one of {', '.join(_RELEASES)}, "
            f"a full version that conda-forge has, such as {found[1]}.0, or a folder of programs"
        )
    folder = tools.install(*tools.kubernetes_packages(release))
    return Kubernetes(folder, folder / "etcd", version)


def _in_folder(folder: Path) -> Kubernetes:
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        raise UserError(f"{folder} is not a folder; give one, or a Kubernetes version such as 1.33")
    if missing := [name for name in _PROGRAMS if not os.access(folder / name, os.X_OK)]:
        raise UserError(f"{folder} lacks these programs: {', '.join(missing)}")
    server = folder / "kube-apiserver"
    try:
        said = subprocess.check_output([server, "--version"], text=True, timeout=60)
    except (OSError, subprocess.SubprocessError) as error:
        raise UserError(f"cannot run {server}: {error}") from error
    if not (found := re.match(r"Kubernetes v(\d+)\.(\d+)", said)):
        raise UserError(f"{server} gives no Kubernetes version, but {said[:80]!r}")
    version = _supported(found[1], found[2])
    # Kubernetes' own server archive has no etcd.
    etcd_folder = folder if (folder / "etcd").is_file() else tools.install(tools.ETCD)
    return Kubernetes(folder, etcd_folder / "etcd", version)


def _supported(major: str, minor: str) -> tuple[int, int]:
    if (version := (int(major), int(minor))) < _OLDEST:
        raise UserError(f"Kubernetes {major}.{minor} is too old; volcano-py needs 1.30 or later")
    return version
