"""Caches change no decision where GPUs come from DRA, as partitions, or as HAMi's shares."""

import pytest

from tests.unit.scheduling.test_caches import (
    Eager,
    WithoutShortcuts,
    _no_throttle,  # noqa: F401
    assert_same_plans,
)
from tests.unit.support.history import History

SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 20))]


class GpuHistory(History):
    def __init__(self, seed, sim_type):
        super().__init__(seed, sim_type=sim_type)
        self.add_other_gpus()

    def submit(self):
        kinds = [super().submit, self.submit_share, self.submit_share, self.submit_partition]
        return self.random.choice(kinds)()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_plans_are_the_same_with_caches_parking_and_equivalence_off(seed):
    assert_same_plans(GpuHistory(seed, Eager), GpuHistory(seed, WithoutShortcuts))
