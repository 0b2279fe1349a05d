"""The benchmarks still run, and count only complete runs. Their figures are not judged here."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks import throughput
from benchmarks.rig import contenders, observer, workloads

pytestmark = pytest.mark.long

PRESET = "--scheduler-conf=examples/gpu-cluster.conf"


def benchmark(name, *flags):
    command = [sys.executable, "-m", f"benchmarks.{name}", *flags]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_throughput_compares_all_schedulers_and_skips_a_missing_trace(tmp_path):
    other = f"{sys.executable} -m volcano_py run --scheduler-name=other --kubeconfig={{kubeconfig}}"
    done = benchmark(
        "throughput",
        *("--pods=80", "--repeats=1", "--workload=gangs", "--workload=openb"),
        f"--traces={tmp_path}",
        f"--scheduler=other={other} --listen-address=127.0.0.1:0",
    )

    assert done.stdout.count("| 1/1 ") == 4
    assert "Skipping openb" in done.stderr


def test_a_run_without_its_events_does_not_count(monkeypatch):
    monkeypatch.setattr(observer, "STALL_SECONDS", 10)
    silent = replace(contenders.CEILING, writes_events=True)

    with pytest.raises(observer.IncompleteRunError, match="only 0 of 40 Events"):
        throughput.measure(workloads.singles(40), silent)


def test_cold_start_reports_both_schedulers():
    assert benchmark("cold_start", "--nodes=10").stdout.count(" MiB ") == 2


def test_the_dashboard_is_timed_in_a_browser_with_one_viewer_and_with_ten():
    done = benchmark("dashboard", "--nodes=8", "--seconds=1")

    assert re.findall(r"^\| (\d+) ", done.stdout, re.MULTILINE) == ["1", "10"]


def test_devices_compares_both_schedulers():
    assert benchmark("devices", "--pods=40", "--repeats=1", PRESET).stdout.count("| 1/1 ") == 2


def test_jobs_are_compared_with_bare_requests():
    assert "Median " in benchmark("jobs", "--jobs=2", "--size=2", "--repeats=1", PRESET).stdout


@pytest.mark.parametrize(
    ("name", "flags", "lines"),
    [
        ("eviction", ["--nodes=128"], 4),
        ("queues", ["--nodes=8", "--pods=16", "--only=fairshare"], 2),
        ("topology", ["--nodes=64", "--pods=20"], 13),
    ],
)
def test_a_feature_is_measured_in_the_core_under_the_preset(name, flags, lines):
    assert len(benchmark(name, *flags, "--repeats=1", PRESET).stdout.splitlines()) == lines


def test_untidy_times_both_schedulers_through_the_api_server():
    assert (
        benchmark("untidy", "live", "--nodes=10", "--seconds=1", PRESET).stdout.count(" ms ") == 4
    )


def test_gang_start_reports_each_size():
    done = benchmark("gang_start", "--nodes=2", "--size=2", "--size=4", "--gangs=2")

    assert done.stdout.count("| volcano-py ") == 2


def test_the_core_is_measured_at_each_size():
    assert benchmark("core", "--nodes=8", "--nodes=16").stdout.count(" KiB ") == 2


def test_an_idle_operator_writes_only_leases_and_the_usage_of_what_runs():
    done = benchmark("churn", "--minutes=0", "--idle-seconds=20")

    writes = {kind: int(n) for n, kind in re.findall(r"(\d+) to (\w+)", done.stdout)}
    assert writes.keys() == {"leases", "usagerecords"}, done.stdout
    assert writes["usagerecords"] <= 6  # The ledger and one statement, every 10 s.


def test_agents_reports_latency_and_a_backlog_for_both_schedulers():
    table = benchmark("agents", "--nodes=24", "--pods=50", "--repeats=1", PRESET).stdout
    assert (table.count(" ms "), table.count(" binds/s ")) == (6, 2)
