"""The image, the wheel and an install from git, each used away from the checkout."""

import os
import shutil
import ssl
import subprocess
import sys
from http import HTTPStatus
from pathlib import Path

import pytest

from tests.e2e.harness import eventually
from volcano_py.sandbox.control_plane import fetch
from volcano_py.sandbox.process import LOOPBACK, Process, free_port

CHECKOUT = Path(__file__).parents[2]

pytestmark = [pytest.mark.long, pytest.mark.timeout(1200)]


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    return done.stdout.strip()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_elsewhere_runs_the_demo(source, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv" / "bin"
    package = f"git+file://{CHECKOUT}"
    if source == "wheel":
        run(programs / "pip", "wheel", "--no-deps", f"--wheel-dir={tmp_path}", CHECKOUT)
        (package,) = tmp_path.glob("*.whl")
    run(programs / "pip", "install", "--no-compile", package)
    run(programs / "volcano-py", "demo", cwd=tmp_path)  # Its status is its verdict.


@pytest.fixture
def buildah(tmp_path):
    """The command, with a store of its own. It needs no daemon and no registry."""
    if os.geteuid() or not (shutil.which("buildah") and shutil.which("debootstrap")):
        pytest.skip("building the image needs root, buildah and debootstrap")
    store = tmp_path / "store"
    yield ("buildah", "--storage-driver=vfs", f"--root={store}/root", f"--runroot={store}/run")
    shutil.rmtree(store)


def make_base_image(buildah):
    container = run(*buildah, "from", "scratch")
    root = Path(run(*buildah, "mount", container))
    packages = "--include=python3,python3-venv,ca-certificates"
    run("debootstrap", "--variant=minbase", packages, "bookworm", root)
    # pip must trust what this machine trusts, which may include a proxy.
    shutil.copy(ssl.get_default_verify_paths().cafile, root / "etc" / "trusted.pem")
    run(*buildah, "config", "--env=PIP_CERT=/etc/trusted.pem", container)
    run(*buildah, "commit", "--rm", container, "base")
    return "localhost/base"


def test_the_image_schedules_a_gang_with_nowhere_to_write(buildah, cluster, tmp_path):
    base = f"--build-arg=BASE_IMAGE={make_base_image(buildah)}"
    run(*buildah, "bud", "--isolation=chroot", "--pull-never", base, "--tag=built", CHECKOUT)
    container = run(*buildah, "from", "--pull-never", "localhost/built")
    root = Path(run(*buildah, "mount", container))
    inside = (*buildah, "run", "--isolation=chroot", container, "--")
    assert run(*inside, "id", "-u") == "65532"
    for folder in ("tmp", "var/tmp"):
        (root / folder).chmod(0o555)

    # What a kubelet gives a pod.
    account = root / "run" / "secrets" / "kubernetes.io" / "serviceaccount"
    account.mkdir(parents=True)
    (account / "ca.crt").write_bytes(cluster.sandbox.certificate.read_bytes())
    (account / "token").write_text(cluster.sandbox.token)
    (account / "namespace").write_text(cluster.namespace)
    server = (
        f"KUBERNETES_SERVICE_HOST={LOOPBACK}",
        f"KUBERNETES_SERVICE_PORT={cluster.sandbox.port}",
    )
    port = free_port()
    flags = ("--leader-elect", f"--listen-address={LOOPBACK}:{port}")
    process = Process(
        [*inside, "env", *server, "volcano-py", "run", *flags],
        tmp_path / "container.log",
        ready=lambda: fetch(port, "/readyz")[0] == HTTPStatus.OK,
    )
    try:
        process.start()
        cluster.add_nodes(2, gpus=8)
        cluster.add_gang("train", 2, gpus=8)
        eventually(cluster.running, {"train-0", "train-1"})
        assert cluster.names("lease") == {"volcano-py-batch", "volcano-py-controllers"}
    finally:
        process.stop()
    eventually(lambda: fetch(port, "/readyz")[0], 0)
