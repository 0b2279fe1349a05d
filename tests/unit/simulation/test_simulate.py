import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.unit.support.explaining import cli, saved
from volcano_py.api import keys
from volcano_py.simulation import replay

EXAMPLE = Path(__file__).parents[3] / "examples/trace.csv"


@pytest.fixture
def trace(tmp_path):
    def write(*rows):
        path = tmp_path / "trace.csv"
        path.write_text("\n".join(["submit_time,duration,pods,gpus,tenant,priority", *rows]))
        return path

    return write


def results(*arguments):
    done = cli("simulate", *arguments, "-o", "json")
    assert done.exit_code == 0, done.output
    data = json.loads(done.stdout)
    assert data["version"] == 1
    return data["results"]


def test_the_figures_are_those_worked_out_by_hand(trace):
    jobs = trace("0,600,1,2,a,0", "100,200,1,8,b,0", "1000,50,1,1,a,0")

    (result,) = results(jobs, "--nodes=1", "--large=8", "--scheduler-conf=default")

    assert result["utilisation"] == pytest.approx((2 * 600 + 8 * 200) / (8 * 1000))
    assert result["fragmentation"] == pytest.approx(6 * 600 / (8 * 1000))
    assert result["waits"] == {"jobs": 3, "neverRan": 0, "mean": pytest.approx(500 / 3), "p99": 490}
    assert result["largeWaits"]["mean"] == 500
    assert result["timeline"]["allocation"][::40] == [0.25, 0.25, 0.25, 1, 0]


def test_an_evicted_job_starts_over_and_its_work_counts_as_lost(trace):
    jobs = trace("0,7200,1,8,a,0", "870,100,1,8,a,5", "9000,1,1,1,a,0")

    default, preset = results(jobs, "--nodes=1")

    assert (default["evictions"], default["lostGpuHours"]) == ({}, 0)
    assert (preset["evictions"], preset["lostGpuHours"]) == ({"preempt": 1}, 2)
    assert preset["waits"]["mean"] == pytest.approx((1000 + 30 + 0) / 3)
    assert preset["allocation"] - preset["utilisation"] == pytest.approx(900 / 9000)


def test_a_job_that_can_never_fit_is_reported_and_holds_up_nothing(trace):
    done = cli("simulate", trace("0,60,3,8,a,0", "5,60,1,1,a,0"), "--nodes=2")
    assert "1 never ran under default: not admitted: needs 24 nvidia.com/gpu" in done.stdout
    assert "1 never ran under gpu-cluster" in done.stdout


def test_a_pod_wider_than_any_node_is_pointed_out(trace):
    lines = cli("simulate", trace("0,60,1,16,a,0"), "--nodes=1").stdout.splitlines()
    assert lines[0] == "1 job over 1 s on 1 node with 8 GPUs"
    assert "jobs that ask for more GPUs in each pod than the 8 of the largest node: 1" in lines


def test_weights_with_no_effect_are_pointed_out(sim, trace, tmp_path):
    sim.add_nodes(1, gpus=8)
    sim.add_queue("vision")
    (weights := tmp_path / "weights.csv").write_text("tenant,weight\nvision,2\nspeach,3\nb,4")
    jobs = trace("0,5,1,1,vision,0", "0,5,1,1,speech,0", "0,5,1,1,b,0")

    done = cli("simulate", jobs, "--tenants", weights, "--snapshot", saved(sim, tmp_path), "-ojson")

    assert json.loads(done.stdout)["notes"] == [
        "the weight of 'vision' is ignored, since the snapshot has that Queue",
        "'speach' has a weight but no jobs; did you mean 'speech'?",
    ]


def test_a_snapshot_brings_its_queues_and_pods(sim, trace, tmp_path):
    sim.add_nodes(2, gpus=8)
    sim.add_queue("capped", capability={"nvidia.com/gpu": 4})
    sim.add_pod("endless", gpus=8)
    sim.add_pod("ending", gpus=8, annotations={keys.RUNNING_ESTIMATE: "1h"})
    sim.run()
    sim.run(600)
    jobs = trace("0,100,1,4,capped,0", "0,100,1,4,capped,0", "0,100,2,8,other,0")

    (result,) = results(jobs, "--snapshot", saved(sim, tmp_path), "--scheduler-conf=default")

    capped, other = result["waitsByTenant"]
    assert (capped["mean"], other["neverRan"]) == (3050, 1)
    assert result["timeline"]["allocation"][0] == 1


def test_a_snapshot_s_pods_count_for_the_whole_window_under_each_config(sim, trace, tmp_path):
    sim.add_nodes(1, gpus=8)
    sim.add_gang("endless", 1, gpus=8)
    sim.run()
    jobs = trace(f"0,{30 * 86400},1,8,default,5")

    stuck, preempting = results(jobs, "--snapshot", saved(sim, tmp_path))

    assert (stuck["waits"]["neverRan"], preempting["waits"]["neverRan"]) == (1, 0)
    assert (stuck["allocation"], preempting["allocation"]) == (1, 1)
    assert set(stuck["timeline"]["waitingGpus"]) == {8}


def test_names_stay_text_in_the_report_and_the_terminal(trace, tmp_path):
    config, report = tmp_path / "[red]<b>\x1b[2J.conf", tmp_path / "report.html"
    config.write_text("actions: allocate")
    jobs = trace("0,5,1,1,<script>alert(1)</script>,0")

    done = cli("simulate", jobs, "--scheduler-conf", config, "--report", report, color=True)

    assert "[red]<b> [2J.conf" in done.stdout
    page = report.read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert page.count("<svg") == 6
    assert not [mark for mark in ("<script", "<b>", "http", "src=") if mark in page]


def test_the_report_is_written_though_nobody_reads_the_table(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    report = tmp_path / "report.html"
    command = [sys.executable, "-m", "volcano_py", "simulate", EXAMPLE, "--report", report]
    with os.fdopen(writing) as pipe:
        subprocess.run(command, stdout=pipe, check=False)
    assert "6 jobs over 23.0 h" in report.read_text()


def test_equal_lines_and_wide_labels_stay_visible(trace, tmp_path):
    cli("simulate", trace(f"0,5,1,1,{'研' * 12},0"), "--report", report := tmp_path / "report.html")
    page = report.read_text()
    assert re.findall(r'stroke-dasharray="(.*?)"', page)[:2] == ["none", "8.0 3"]
    assert re.search(r">研{8} ?…</text>", page)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--scheduler-conf=gpu-clustr"], "did you mean 'gpu-cluster'?"),
        (["--scheduler-conf=snapshot"], "needs a --snapshot that has recorded a config"),
        (["--nodes=2", "--snapshot=a"], "give only one of"),
        (["--report", EXAMPLE], "is also an input"),
        (["--report", "-"], "needs a file"),
        (["--report", "no/such.html"], "there is no folder no"),
    ],
)
def test_mistakes_are_named_before_the_replay(arguments, message):
    done = cli("simulate", EXAMPLE, *arguments)
    assert done.exit_code and message in done.stderr


@pytest.mark.long
def test_the_built_in_workload_shows_what_reservation_does_for_large_jobs():
    default, preset = results()
    assert preset["largeWaits"]["p99"] < default["largeWaits"]["p99"]
    assert not preset["waits"]["neverRan"]


def test_only_pods_that_have_yet_to_end_count_against_the_limit_on_a_backlog(trace, monkeypatch):
    monkeypatch.setattr(replay, "MAX_PODS_AT_ONCE", 4)
    rows = ["0,50,4,1,a,0", "100,50,2,8,a,0", "110,50,2,8,a,0"]

    assert results(trace(*rows), "--nodes=2")[0]["waits"]["neverRan"] == 0
    refused = cli("simulate", trace(*rows, "120,50,1,1,a,0"), "--nodes=2")
    assert refused.exit_code == 1
    assert "at second 120 of the trace, more than 4 pods would wait or run" in refused.stderr


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"schedulerNames": []}, "schedulerNames: has too few items"),
        ({"taken": "9999-12-31T23:59:59Z"}, "taken: should be a date from 1970 to 2999"),
    ],
)
def test_a_snapshot_that_no_trace_can_start_from_is_refused(edit, cause, sim, tmp_path):
    path = saved(sim, tmp_path)
    path.write_text(json.dumps(json.loads(path.read_text()) | edit))

    refused = cli("simulate", EXAMPLE, "--snapshot", path)

    assert refused.exit_code == 1
    assert cause in refused.stderr


@pytest.mark.parametrize(
    ("flag", "cause"), [("--scheduler-conf", "neither a file nor"), ("--report", "cannot write it")]
)
def test_a_path_that_the_system_cannot_look_up_is_refused_in_words(flag, cause):
    refused = cli("simulate", EXAMPLE, flag, "x" * 300 + "/file")

    assert refused.exit_code == 1
    assert cause in refused.stderr
