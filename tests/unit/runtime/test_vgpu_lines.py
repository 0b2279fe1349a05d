"""The order in which a node's vGPU pods are bound, and the times that they are given."""

import asyncio
from functools import wraps

import pytest

from tests.vgpu_cards import TIME, TO_ALLOCATE, limits
from volcano_py.api.kinds import Change
from volcano_py.api.pod import POD, PodObject
from volcano_py.runtime.binding import vgpu_lines
from volcano_py.scheduling.plan import Bind

STARTED = {"phase": "Running", "startTime": "2026-01-01T00:00:00Z"}


def in_a_loop(test):
    return wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


class World:
    def __init__(self):
        self.times, self.failed = {}, {}
        self.lines = vgpu_lines.VgpuLines(
            lambda bind: self.times.update({bind.pod: int(dict(bind.annotations)[TIME])}),
            lambda bind, reason: self.failed.update({bind.pod: reason}),
        )

    def submit(self, *names, node="n"):
        for name in names:
            self.lines.submit(Bind(name, name, node))

    def show(self, name, left="a,NVIDIA,1,0:", *, node="n", number=1, status=()):
        time = str(self.times.get(name, 1000))
        notes = {TO_ALLOCATE: left, TIME: time, "volcano.sh/vgpu-node": "n"}
        spec = {"nodeName": node, "containers": [{"resources": {"limits": limits(number, 1)}}]}
        metadata = {"name": name, "uid": name, "annotations": notes}
        pod = PodObject.model_validate({"metadata": metadata, "spec": spec, "status": dict(status)})
        self.lines.observe(Change(POD, name, pod))


@in_a_loop
async def test_a_nodes_next_bind_waits_until_the_last_pod_is_served_gone_or_refused():
    world = World()
    world.submit("a", "b", "c", "d")
    world.submit("elsewhere", node="m")
    world.show("a")
    assert list(world.times) == ["a", "elsewhere"]
    world.show("a", left="")
    assert list(world.times)[-1] == "b"
    world.lines.forget(Bind("b", "b", "n"))
    assert list(world.times)[-1] == "c"
    world.lines.observe(Change(POD, "c", None))
    assert list(world.times)[-1] == "d"


@in_a_loop
async def test_a_new_leader_waits_for_the_pod_that_the_last_one_bound():
    world = World()
    world.show("earlier")
    world.submit("a")
    assert not world.times
    world.show("earlier", left="")
    assert list(world.times) == ["a"]


@in_a_loop
async def test_pods_bound_in_one_second_get_rising_times():
    world = World()
    world.submit("a", "b")
    world.show("a", status=STARTED)
    assert world.times["b"] > world.times["a"]


@pytest.mark.parametrize(
    "how", [{"status": {"phase": "Failed"}}, {"node": ""}, {"number": None, "status": STARTED}]
)
@in_a_loop
async def test_a_pod_goes_before_one_whose_shares_the_kubelet_will_never_ask_for(how):
    world = World()
    world.show("abandoned", **how)
    world.submit("a")
    assert world.times == {"a": 999}


@in_a_loop
async def test_the_line_is_given_up_when_the_kubelet_admits_nothing(monkeypatch):
    monkeypatch.setattr(vgpu_lines, "PATIENCE_SECONDS", 0)
    world = World()
    world.submit("a", "b")
    world.show("a")
    while not world.failed:
        await asyncio.sleep(0)
    assert world.failed == {"b": "its kubelet has not admitted the vGPU pod a in 0 s"}
