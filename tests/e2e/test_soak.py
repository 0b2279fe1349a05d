"""A slice of `make soak`, and the planted bugs that its checker must find."""

import pytest

from tests.soak.options import Options
from tests.soak.run import Soak

# None of these waits for a Lease to run out, so a long one costs nothing and load loses none.
SLICE = (
    *("lose_bind_answers", "fail_pod_writes", "recreate_node", "expire_watches"),
    *("edit_quota", "reset_connections", "terminate"),
)


def test_overlapping_faults_break_no_invariant(cluster, accounts):
    with Soak(cluster, accounts, Options(small=True, lease_seconds=30)) as soak:
        soak.round(SLICE, mean_gap=0.3)
    assert soak.violations == []
    assert soak.counts["workloads finished"]


@pytest.mark.long
@pytest.mark.timeout(900)
def test_dead_nodes_slow_terminations_and_collected_pods_break_no_invariant(cluster, accounts):
    faults = ["kill_node", "collect_pods", "drain_slowly", "kill_node", "break_watches"] * 3
    with Soak(cluster, accounts, Options()) as soak:
        soak.round(faults, mean_gap=1)
    print(dict(soak.counts))
    assert soak.violations == []
    assert soak.counts["pods lost with their node"]


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("bug", "rule"),
    [
        ("forget_terminating_pods", "node room"),
        ("ignore_gang_minimum", "gang minimum"),
        ("ignore_capability", "capability"),
        ("ignore_topology", "topology"),
    ],
)
def test_the_checker_finds_a_planted_bug(cluster, accounts, bug, rule):
    with Soak(cluster, accounts, Options(small=True, bug=bug)) as soak:
        soak.round(["reset_connections"] * 30, mean_gap=1)
    assert rule in {violation.rule for violation in soak.violations}
