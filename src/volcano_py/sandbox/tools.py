"""Programs from conda-forge, installed once into the user's cache."""

import asyncio
import fcntl
import os
import shutil
import sys
from pathlib import Path

from volcano_py.errors import UserError

KUBERNETES_VERSION = "1.34.3"
ETCD = "etcd=3.4.16"


def kubernetes_packages(version: str) -> tuple[str, ...]:
    return f"kubernetes-server={version}", f"kubernetes-client={version}", ETCD


KUBERNETES = kubernetes_packages(KUBERNETES_VERSION)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "volcano-py"


def install(*packages: str) -> Path:
    """Give the folder that holds the programs of these `name=version` packages.

    Once they are installed, this needs no network.
    """
    prefix = cache_folder() / "tools" / "_".join(sorted(packages)).replace("=", "-")
    complete = prefix / ".complete"
    if complete.exists():
        return prefix / "bin"
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with (prefix.parent / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                shutil.rmtree(prefix, ignore_errors=True)  # What an interrupted install left.
                print(f"Installing {', '.join(packages)} into {prefix}", file=sys.stderr)
                asyncio.run(_download(packages, prefix))
                complete.touch()
    except OSError as error:
        raise UserError(
            f"cannot write to {prefix.parent}: {error.strerror}; set XDG_CACHE_HOME to use "
            "another folder"
        ) from error
    return prefix / "bin"


async def _download(packages: tuple[str, ...], prefix: Path) -> None:
    try:
        import rattler  # Slow to import, and needed once.
    except ModuleNotFoundError as error:
        raise UserError("the sandbox needs py-rattler, which the image leaves out") from error
    try:
        records = await rattler.solve(
            ["conda-forge"],
            [package.replace("=", "==") for package in packages],
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        # rattler draws its progress bars only on a terminal.
        megabytes = sum(record.size or 0 for record in records) / 1e6
        print(f"Fetching {len(records)} packages, {megabytes:.0f} MB", file=sys.stderr)
        await rattler.install(records, prefix, show_progress=True)
    except Exception as error:  # rattler's errors share no base class.
        cause = " ".join(str(error).split())
        raise UserError(
            f"cannot install {', '.join(packages)} from conda-forge: {cause}"
        ) from error
