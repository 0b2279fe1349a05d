"""A site's own history as a trace: our log of attempts, and Slurm's sacct."""

import json
import logging

import pytest
from click.testing import CliRunner

from tests.unit.support.accounting import HOUR, TrackedSim
from tests.unit.support.making_room import config
from volcano_py.api import keys
from volcano_py.cli.main import main
from volcano_py.errors import UserError
from volcano_py.operator.logs import _TextFormatter
from volcano_py.simulation.gpu_models import matching_models
from volcano_py.simulation.trace import TraceJob, read_trace

SACCT = """\
JobID|JobName|User|Account|Submit|Start|End|Elapsed|Timelimit|AllocTRES|State
1|bert|ann|nlp|2025-03-17T09:00:00|2025-03-17T09:10:00|2025-03-18T10:10:00|1-01:00:00|2-00:00:00|\
cpu=64,gres/gpu:a100=16,gres/gpu=16,gres/gpumem=40G,node=2|COMPLETED
1.batch|batch||nlp|2025-03-17T09:10:00|2025-03-17T09:10:00|2025-03-18T10:10:00|1-01:00:00||\
cpu=32,gres/gpu=8,node=1|COMPLETED
2|gone|bob|cv|2025-03-17T09:00:30|None|2025-03-17T09:01:00|00:00:00|30:00||CANCELLED by 1000
3_1|prep|bob|cv|2025-03-17T09:01:00|2025-03-17T09:01:00|2025-03-17T09:31:00|30:00|UNLIMITED|\
cpu=4,node=1|FAILED
4|long|bob|cv|2025-03-17T09:02:00|2025-03-17T09:02:00|Unknown|05:00:00|UNLIMITED|gres/gpu=1|RUNNING
"""
SACCT_JOBS = [
    TraceJob(0, 25 * HOUR, 2, 8, "nlp", 0, 48 * HOUR, models=("a100",), user="ann", name="bert"),
    TraceJob(60, 1800, 1, 0, "cv", user="bob", name="prep"),
]


@pytest.fixture
def saved(tmp_path):
    def save(text, name="trace", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


def aligned(text):
    rows = [line.split("|") for line in text.splitlines()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "".join(" ".join(map(str.rjust, row, widths)) + " \n" for row in rows)


@pytest.mark.parametrize(
    "text",
    [
        SACCT,
        SACCT.replace("\n", "|\r\n"),
        SACCT.replace("|Elapsed|", "|Other|"),
        aligned(SACCT),
    ],
    ids=["parsable2", "parsable", "start and end", "aligned"],
)
def test_sacct_gives_the_jobs_that_ran_without_their_steps(saved, text):
    trace = read_trace(saved(text))
    assert trace.jobs == SACCT_JOBS
    assert trace.notes == ["jobs left out, since they never ran or have not ended: 2"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "|\r\n"])
@pytest.mark.parametrize("name", ['"bért', "cat a|wc", '"a"b'])
def test_sacct_quotes_nothing_so_a_name_may_hold_anything(saved, name, line_end, encoding):
    text = SACCT.replace("bert", name).replace("prep", name).replace("\n", line_end)
    jobs = read_trace(saved(text, encoding=encoding)).jobs
    assert jobs == [job._replace(name=name) for job in SACCT_JOBS]


def test_steps_are_left_out_also_without_job_ids(saved):
    text = "".join(line.partition("|")[2] for line in SACCT.splitlines(keepends=True))
    assert read_trace(saved(text)).jobs == SACCT_JOBS


def test_the_default_format_of_sacct_is_refused_with_the_one_to_use(saved):
    text = "JobID|JobName|Partition|Account|AllocCPUS|State|ExitCode\n1|a|gpu|nlp|8|FAILED|1:0\n"
    for form in (text, aligned(text)):
        with pytest.raises(UserError, match="run sacct with --parsable2 --format JobID,"):
            read_trace(saved(form))


def test_submit_times_that_a_spreadsheet_turned_into_day_numbers_are_refused(saved):
    text = "Submit,Elapsed,AllocTRES\n45733.375,10:00,gres/gpu=1\n45740.5,10:00,gres/gpu=1\n"
    with pytest.raises(UserError, match=r":2: submit: .* could be dates or seconds"):
        read_trace(saved(text))


def test_resources_that_sacct_cut_short_are_refused(saved):
    with pytest.raises(UserError, match=r":5: alloctres: .* run sacct with --parsable2"):
        read_trace(saved(SACCT.replace("cpu=4,node=1", "billing=4+")))


@pytest.fixture
def log():
    """A job that is evicted after an hour, and runs for two more once the urgent one has ended."""
    sim = TrackedSim(config())
    sim.add_node("n0", {"nvidia.com/gpu.product": "H100"}, gpus=8)
    sim.submit("low", 2, gpus=4, annotations={keys.MAX_RUN_TIME: "1d"})
    sim.run()
    sim.run(HOUR)
    sim.submit("urgent", priority=9, gpus=8, annotations={keys.USER: "ann"})
    sim.run()
    sim.let_victims_go(recreate=True)
    sim.run(600)
    sim.exit("urgent-0")
    sim.run()
    sim.run(2 * HOUR)
    sim.exit("low-0"), sim.exit("low-1")
    sim.run()
    records = [{"msg": "attempt finished", "attempt": r.log_record()} for r in sim.tracker.unsaved]
    lines = [_TextFormatter().format(logging.makeLogRecord(record)) for record in records]
    return "\n".join(["2026-01-01 00:00:00,000 INFO    ready", *lines, ""])


def test_the_log_gives_each_job_once_however_it_was_collected(saved, log):
    both = {"models": ("H100",)}
    jobs = [
        TraceJob(0, 2 * HOUR, 2, 4, estimate=24 * HOUR, name="low", user="team", **both),
        TraceJob(HOUR, 600, 1, 8, priority=9, name="urgent", user="team/ann", **both),
    ]
    prefixed = "".join(f"[pod/scheduler-0/main] {line}\r\n" for line in log.splitlines())
    for file in (saved(log, "a"), saved(log + log, "b"), saved(prefixed, "c", "utf-16")):
        assert read_trace(file).jobs == jobs


def test_a_namesake_of_an_evicted_job_is_a_job_of_its_own(saved, log):
    evicted = next(line for line in log.splitlines() if '"Evicted"' in line)
    year = json.loads(evicted)["attempt"]["startedAt"][:4]
    namesake = evicted.replace(f'"{year}-', f'"{int(year) + 1}-')
    first, second = read_trace(saved(f"{evicted}\n{namesake}\n")).jobs
    assert second.submit - first.submit >= 365 * 24 * HOUR


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('"version": 1', '"version": 2', ":2: the record has version 2, and this release reads 1"),
        ('"pods": 2', '"pods": 0', ":2: pods: should be greater than or equal to 1"),
        ("}}", "", ":2: is not one whole JSON record"),
    ],
)
def test_a_damaged_or_later_record_is_named(saved, log, old, new, problem):
    with pytest.raises(UserError, match=problem):
        read_trace(saved(log.replace(old, new, 1)))


def simulate(*arguments):
    arguments = ["simulate", *map(str, arguments), "--scheduler-conf=default", "-o", "json"]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.mark.parametrize(("option", "days"), [("--month-first", 1), ("--day-first", 28)])
def test_an_option_settles_which_of_day_and_month_comes_first(saved, option, days):
    trace = saved("submit_time,duration,gpus\n01/02/2025,5,1\n01/03/2025,5,1\n")
    assert simulate(trace, option)["windowSeconds"] == days * 86400


def test_jobs_keep_to_the_models_that_they_name(saved):
    nodes = (
        "sn,cpu_milli,memory_mib,gpu,model\na,8000,65536,1,NVIDIA-A100-80GB\nb,8000,65536,1,T4\n"
    )
    trace = "submit_time,duration,gpus,model\n0,100,1,a100\n0,100,1,a100\n500,1,1,B200\n"
    data = simulate(saved(trace), "--node-list", saved(nodes, "nodes"))
    assert data["results"][0]["waits"]["mean"] == pytest.approx(100 / 3)
    assert data["notes"] == ["no node has the GPU model 'B200', so its jobs may run on any"]


def test_a_models_name_matches_whole_words():
    present = ["NVIDIA-A10", "NVIDIA-A100-80GB", "V100", "V100-32GB"]
    assert matching_models(["a10", "v100"], present) == ["NVIDIA-A10", "V100"]
