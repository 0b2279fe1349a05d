"""The simulator with faults, maintenance windows and checkpoints."""

import json

import pytest
from click.testing import CliRunner

from volcano_py.cli.main import main

ONE_JOB = "submit_time,duration,gpus\n2025-03-17 09:00:00,10000,8\n"


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(flags, files, trace=ONE_JOB):
        for name, text in {"trace.csv": trace, **files}.items():
            (tmp_path / name).write_text(text)
        done = CliRunner().invoke(main, ["simulate", "trace.csv", "-ojson", *flags.split()])
        return done.output if done.exit_code else json.loads(done.stdout)["results"]

    return run


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ("", 0),
        ("--checkpoint-on-termination", 0),
        ("--checkpoint-interval=1h", 3600 - 120),
        ("--checkpoint-interval=30m --restart-cost=0", 3600),
    ],
)
def test_a_fault_costs_the_work_since_the_last_checkpoint(simulate, flags, kept):
    faults = "node,start,end\nnode-00000,5000,6000\nnode-00000,5500,2025-03-17 11:00:00\n"
    for result in simulate(f"--nodes=1 --faults=f.csv {flags}", {"f.csv": faults}):
        lost = 5030 - kept
        assert result["evictions"] == {"fault": 1}
        assert result["lostGpuHours"] == pytest.approx(8 * lost / 3600)
        assert result["goodput"] == pytest.approx(10000 / (10000 + lost))
        assert result["waits"]["mean"] == 7200 - kept


@pytest.mark.parametrize("flag", ["--faults", "--maintenance"])
@pytest.mark.parametrize("times", ["45733.375,45733.5", "45733,45735", "20250317,20250402"])
def test_dates_that_a_spreadsheet_turned_into_numbers_are_refused(simulate, flag, times):
    said = simulate(f"--nodes=1 {flag}=f.csv", {"f.csv": f"node,start,end\nnode-00000,{times}\n"})
    assert "f.csv:2: start:" in said
    assert "could be dates or seconds" in said


def test_a_fault_in_the_thirteenth_hour_is_not_taken_for_dates(simulate):
    files = {"f.csv": "node,start,end\nnode-00000,43200,46800\n"}
    result, _ = simulate("--nodes=1 --faults=f.csv", files, ONE_JOB.replace("10000", "50000"))
    assert result["evictions"] == {"fault": 1}


def test_a_trace_of_another_cluster_is_spread_over_the_nodes(simulate):
    times = [("fault_start", 0.01), ("fault_start", 0.02), ("fault_end", 0.03), ("fault_end", 0.5)]
    events = [{"node_id": "abc", "event_type": what, "event_time": day} for what, day in times]
    result, _ = simulate("--nodes=1 --faults=f.json", {"f.json": json.dumps(events)})
    assert (result["evictions"], result["waits"]["mean"]) == ({"fault": 1}, 43200)


@pytest.mark.parametrize(
    ("flags", "start", "without", "with_plugin"),
    [
        ("--estimates=exact", 5000, {"drain": 1}, {}),
        ("--estimates=exact", 10000, {}, {}),
        ("--checkpoint-on-termination", 5000, {"drain": 1}, {"maintenance": 1}),
    ],
)
def test_only_a_config_that_knows_of_a_window_plans_for_it(
    simulate, flags, start, without, with_plugin
):
    windows = {"m.csv": f"node,start,end\nnode-00000,{start},20000\n"}
    results = simulate(f"--nodes=1 --maintenance=m.csv {flags}", windows)
    assert [result["evictions"] for result in results] == [without, with_plugin]


@pytest.mark.parametrize(
    ("flag", "text", "problem"),
    [
        ("--faults=f.csv", "node,start,end\na,5,5\n", "f.csv:2: end is not after start"),
        ("--faults=f.csv", "node,start,end\na,1,2\nb,1,2\n", "has 2 nodes, and the cluster 1"),
        ("--faults=f.json", '[{"node_id": "a"}]', "event_time"),
        ("--faults=f.json", "[", "f.json: "),
        ("--maintenance=f.csv", "node,start,end\nnode-0,1,2\n", "did you mean 'node-00000'"),
        ("--maintenance=f.csv", "node,start\nnode-0,1\n", "lacks the columns end"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(simulate, flag, text, problem):
    assert problem in simulate(f"--nodes=1 {flag}", {flag.partition("=")[2]: text})
