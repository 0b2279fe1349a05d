import pytest

from tests.job_manifests import job, task
from volcano_py.api.base import rfc3339
from volcano_py.api.job import JOB
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.api.queue import QUEUE
from volcano_py.doctor.stuck_work import stuck_work
from volcano_py.doctor.volcano_objects import differences

NOW = 1_000_000
LONG_AGO, LATELY = rfc3339(NOW - 601), rfc3339(NOW - 599)


def thing(name, created=LONG_AGO, metadata={}, **fields):  # noqa: B006
    identity = {"name": name, "namespace": "team", "uid": name, "creationTimestamp": created}
    return {"metadata": identity | metadata, "spec": {}} | fields


def waiting(name, reason, created=LONG_AGO):
    conditions = [{"type": "PodScheduled", "reason": reason}] if reason else []
    return thing(name, created, status={"phase": "Pending", "conditions": conditions})


def test_work_counts_as_stuck_only_after_ten_minutes():
    running = {"spec": {"nodeName": "n"}, "status": {"phase": "Running"}}
    pods = [
        waiting("unseen", ""),
        waiting("new", "", LATELY),
        waiting("large", "Unschedulable"),
        thing("busy", **running),
        thing("leaving", metadata={"deletionTimestamp": LONG_AGO}, **running),
    ]
    jobs = [
        thing(name, status={"state": {"phase": phase, "lastTransitionTime": since}})
        for name, phase, since in (
            ("hung", "Restarting", LONG_AGO),
            ("brisk", "Restarting", LATELY),
            ("long", "Running", LONG_AGO),
        )
    ]
    found = stuck_work(pods, [*jobs, thing("bare")], [thing("abort")], NOW)
    assert {name: finding.level for finding in found for name in finding.objects} == {
        "Pod team/unseen": "error",
        "Pod team/large": "warning",
        "Pod team/leaving": "warning",
        "Job team/bare": "error",
        "Job team/hung": "warning",
        "Command team/abort": "warning",
    }


def with_card(mode, prefix="volcano.sh/vgpu"):
    register = {"volcano.sh/node-vgpu-register": f"GPU-1,10,81920,NVIDIA-A100,true,{mode}:"}
    allocatable = {f"{prefix}-{name}": "10" for name in ("number", "cores", "memory")}
    return {"metadata": {"annotations": register}, "status": {"allocatable": allocatable}}


def asking(**limits):
    return {"containers": [{"name": "c", "resources": {"limits": limits}}]}


SHARING = asking(**{"volcano.sh/vgpu-number": "1"})["containers"]


@pytest.mark.parametrize(
    ("kind", "fields", "message"),
    [
        (POD, {"spec": asking(**{"volcano.sh/gpu-memory": "1024"})}, "older GPU sharing"),
        (POD, {"spec": asking(cpu="1")}, None),
        (POD, {"spec": {"containers": [], "initContainers": SHARING}}, "an init container"),
        (POD, {"spec": {"containers": SHARING}}, None),
        (NODE, with_card("hami-core", prefix="example.com/gpu"), "usual resource names"),
        (NODE, with_card("mig"), "mig mode"),
        (NODE, with_card("hami-core"), None),
        (QUEUE, {"spec": {"capability": {"deviceclass/gpu": "0"}}}, "0 devices"),
        (QUEUE, {"metadata": {"annotations": {"volcano.sh/hierarchy": "root/default"}}}, None),
        (QUEUE, {"spec": {"weight": "heavy"}}, "would be refused: spec.weight"),
        (JOB, {"spec": job(task(topologyPolicy="restricted"))["spec"]}, "topologyPolicy"),
        (JOB, {"spec": {"tasks": 7}, "status": {"state": {"phase": "Completed"}}}, None),
    ],
)
def test_objects_that_would_fare_differently_are_named(kind, fields, message):
    found = [finding.message for finding in differences({kind: [thing("a", **fields)]})]
    assert len(found) == bool(message)
    assert all(message in each for each in found)
