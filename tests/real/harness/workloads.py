"""What the tests run on real nodes, and how they watch it."""

import json

import yaml

from tests.e2e.harness import GPU, eventually
from tests.real.harness.images import FRAMEWORKS, PROJECT

START_SECONDS = 240
"""For a pod to start and import its framework, on a small and busy machine."""


def example(name, gpus):
    """Give a Job of examples/jobs on the local image, with `gpus` for each pod, by task."""
    text = (PROJECT / "examples" / "jobs" / f"{name}.yaml").read_text()
    job = json.loads(json.dumps(yaml.safe_load(text)))  # So that no two tasks share a template.
    for task in job["spec"]["tasks"]:
        (container,) = task["template"]["spec"]["containers"]
        container["image"] = FRAMEWORKS
        if task["name"] in gpus:
            container.setdefault("resources", {})["limits"] = {GPU: gpus[task["name"]]}
    return job


def container(*command, gpus):
    return {"image": FRAMEWORKS, "command": list(command), "resources": {"limits": {GPU: gpus}}}


def status(cluster, job):
    return cluster.get("vcjob", job)["status"]


def wait_for_phase(cluster, job, phase):
    eventually(lambda: status(cluster, job)["state"]["phase"], phase, seconds=START_SECONDS)


def log(cluster, pod, *flags):
    return cluster.kubectl("logs", pod, *flags).stdout
