"""The Helm chart, rendered or installed by the real Helm."""

import subprocess
from pathlib import Path

import yaml

from volcano_py.sandbox import tools

CHART = Path(__file__).parents[3] / "charts" / "volcano-py"
RELEASE = "volcano"
NAMESPACE = "volcano-system"
EVERY_COMPONENT = ("--set=agent.enabled=true", "--set=sharding.mode=hard")


def helm():
    return tools.install("kubernetes-helm=4.2.0") / "helm"


def render(*flags, chart=CHART):
    """Give the chart's objects by kind and name. Raises ValueError with what Helm said."""
    command = [helm(), "template", RELEASE, chart, "-n", NAMESPACE, "--kube-version=1.34.0"]
    done = subprocess.run([*command, *flags], capture_output=True, text=True)
    if done.returncode:
        raise ValueError(done.stderr)
    objects = filter(None, yaml.load_all(done.stdout, yaml.CSafeLoader))
    return {(item["kind"], item["metadata"]["name"]): item for item in objects}


class Release:
    """Each method gives the finished process, which must succeed unless `check=False`."""

    def __init__(self, cluster, *flags):
        self._cluster = cluster
        self._flags = flags

    def install(self, *flags, chart=CHART, **options):
        return self._helm("install", chart, "--create-namespace", *self._flags, *flags, **options)

    def upgrade(self, *flags, **options):
        return self._helm("upgrade", CHART, *self._flags, *flags, **options)

    def uninstall(self):
        return self._helm("uninstall")

    def notes(self):
        return self._cluster.run(helm(), "get", "notes", RELEASE, "-n", NAMESPACE).stdout

    def _helm(self, verb, *arguments, **options):
        return self._cluster.run(helm(), verb, RELEASE, "-n", NAMESPACE, *arguments, **options)
