"""Caches change no decision where GPUs come from DRA, as partitions, or as HAMi's shares."""

import pytest

from tests.unit.scheduling.test_caches import (
    Eager,
    WithoutShortcuts,
    _no_throttle,  # noqa: F401
    assert_same_plans,
)
from tests.unit.support.devices import attribute
from tests.unit.support.history import QUEUES, History
from tests.unit.support.sim import GPU
from tests.vgpu_cards import card, limits, registration
from volcano_py.sandbox import devices

SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 20))]


class GpuHistory(History):
    def __init__(self, seed, sim_type):
        super().__init__(seed, sim_type=sim_type)
        sim, whole = self.sim, f"!has({attribute('slices')})"
        sim.add(devices.device_class("whole", whole, extendedResourceName=GPU))
        sim.add(devices.gpu_slice(sim.add_node("dra"), 8))
        sim.add(devices.partitioned_slice(sim.add_node("mig"), 1))
        annotations, allocatable = registration([card("a"), card("b", memory=32000)])
        sim.add_node("hami", annotations=annotations, **allocatable)

    def submit(self):
        pick = self.random.choice
        if (kind := pick(["whole", "share", "share", "partition"])) == "whole":
            return super().submit()
        self._count += 1
        name = f"g{self._count}"
        if kind == "share":
            asked = limits(pick([1, 2]), pick([None, 4000, 12000]), pick([None, 30, 100]))
            size, spec = pick([1, 2]), {"containers": [{"resources": {"limits": asked}}]}
        else:
            cut = devices.request(1, f"{attribute('?slices')}.orValue(0) == {pick([1, 2, 4])}")
            self.sim.add(devices.claim(name, cut))
            size, spec = 1, devices.using(name)
        options = {"queue": pick(QUEUES), "priority": pick([0, 0, 5]), "spec": spec}
        self._gangs[name] = self.sim.submit(name, size, **options)
        return f"{name} {size} x {options}"


@pytest.mark.parametrize("seed", SEEDS)
def test_the_plans_are_the_same_with_caches_parking_and_equivalence_off(seed):
    assert_same_plans(GpuHistory(seed, Eager), GpuHistory(seed, WithoutShortcuts))
