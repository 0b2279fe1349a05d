"""The cache of programs. The download itself runs whenever e2e tests start on a new machine."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from volcano_py.errors import UserError
from volcano_py.sandbox import tools


@pytest.fixture
def downloads(monkeypatch, tmp_path):
    made = []

    async def download(packages, prefix):
        made.append(packages)
        (prefix / "bin").mkdir(parents=True)
        await asyncio.sleep(0.05)
        (prefix / "bin" / "tool").touch()

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(tools, "_download", download)
    return made


def test_concurrent_and_later_installs_download_once(downloads):
    def install(_):
        return (tools.install("tool=1") / "tool").exists()

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(install, range(8)))
    assert downloads == [("tool=1",)]


def test_an_interrupted_install_is_made_again(downloads, monkeypatch):
    async def interrupted(packages, prefix):
        (prefix / "bin").mkdir(parents=True)
        (prefix / "bin" / "half").touch()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tools, "_download", interrupted)
        tools.install("tool=1")

    assert [path.name for path in tools.install("tool=1").iterdir()] == ["tool"]


def test_an_unusable_cache_folder_is_named(downloads, tmp_path):
    (tmp_path / "volcano-py").touch()
    with pytest.raises(UserError, match="XDG_CACHE_HOME"):
        tools.install("tool=1")
