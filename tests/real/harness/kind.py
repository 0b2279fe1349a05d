"""The provider for machines with Docker or Podman: each node is a container that kind makes."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
from pathlib import Path

from tests.real.harness.images import FRAMEWORKS, FRAMEWORKS_CONTEXT, PROJECT
from volcano_py.sandbox import tools

_KIND = "kubernetes-kind=0.31.0"
# The sandbox's version of Kubernetes, as built for that release of kind.
_NODE_IMAGE = (
    "kindest/node:v1.34.3@sha256:08497ee19eace7b4b5348db5c6a1591d7752b164530a36f855cb0f2bdcbadd48"
)
_CONFIG = {
    "apiVersion": "kind.x-k8s.io/v1alpha4",
    "kind": "Cluster",
    "nodes": [{"role": "control-plane"}, {"role": "worker"}, {"role": "worker"}],
    # How soon a pod sees a changed ConfigMap or Secret.
    "kubeadmConfigPatches": ["kind: KubeletConfiguration\nsyncFrequency: 5s\n"],
}


class Kind:
    name = "kind"

    def __init__(self, image, engine, base_image=""):
        self._image = image
        self._engine = engine
        self._base_image = base_image

    def missing(self):
        """Say what this machine lacks."""
        if not shutil.which(self._engine):
            return [f"a container engine: {self._engine} is not installed (DOCKER names another)"]
        if subprocess.run([self._engine, "info"], capture_output=True).returncode:
            return [f"a container engine that runs: `{self._engine} info` fails"]
        return []

    def build(self, cache):
        self._cache = cache
        base = [f"--build-arg=BASE_IMAGE={self._base_image}"] if self._base_image else []
        self._run_engine("build", *base, f"--tag={self._image}", PROJECT)
        self._run_engine("build", f"--tag={FRAMEWORKS}", FRAMEWORKS_CONTEXT)

    @contextlib.contextmanager
    def cluster(self, state, logs):
        """Run a control plane and two workers that have the images. Gives the kubeconfig."""
        kubeconfig, config = state / "kubeconfig", state / "kind.json"
        config.write_text(json.dumps(_CONFIG))
        access = f"--kubeconfig={kubeconfig}"
        record = self._cache / "kind-cluster"
        if record.exists():  # Left by a run that was killed.
            self._kind(record.read_text(), "delete", "cluster", access)
        name = f"volcano-py-e2e-{secrets.token_hex(3)}"
        record.write_text(name)
        try:
            flags = (f"--config={config}", f"--image={_NODE_IMAGE}", "--retain")
            self._kind(name, "create", "cluster", access, *flags)
            # `kind load docker-image` would call docker, whichever engine is in use.
            for number, image in enumerate((self._image, FRAMEWORKS)):
                archive = state / f"image-{number}.tar"
                self._run_engine("save", f"--output={archive}", image)
                self._kind(name, "load", "image-archive", archive)
                archive.unlink()
            yield kubeconfig
        finally:
            self._kind(name, "export", "logs", logs, check=False)  # It fails for a killed node.
            self._kind(name, "delete", "cluster", access)
            record.unlink()

    def kill(self, name):
        """The link goes first, so that its peers hear nothing, as when the power fails."""
        self._run_engine("exec", name, "ip", "link", "set", "eth0", "down")
        self._run_engine("kill", name)

    def _run_engine(self, *arguments):
        subprocess.run([self._engine, *arguments], check=True)

    def _kind(self, name, *arguments, check=True):
        engine = {"KIND_EXPERIMENTAL_PROVIDER": Path(self._engine).name}
        command = [tools.install(_KIND) / "kind", *arguments, f"--name={name}"]
        subprocess.run(command, env=os.environ | engine, check=check)
