from pathlib import Path

import pytest

from volcano_py.errors import UserError
from volcano_py.simulation import sheet
from volcano_py.simulation.simulated_cluster import read_nodes, read_weights
from volcano_py.simulation.trace import MAX_IN_ALL, TraceJob, read_trace

HEADER = "submit_time,duration,gpus,tenant\n"
PLAIN = HEADER + "2025-03-17 09:00:00,5400,2,café\n2025-03-17 13:30:00,60,1,007\n"
OPENB = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,creation_time,deletion_time,scheduled_time\n"


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(content):
        Path("t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return Path("t.csv")

    return save


def dated(first, second):
    return PLAIN.replace("2025-03-17 09:00:00", first).replace("2025-03-17 13:30:00", second)


SPELLINGS = {
    "plain": PLAIN,
    "semicolons": PLAIN.replace(",", ";").replace("5400", "5.400,00"),
    "bom and crlf": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "unicode text": PLAIN.replace(",", "\t").encode("utf-16"),
    "western": PLAIN.encode("cp1252"),
    "header case": PLAIN.replace(HEADER, "Submit Time, DURATION ,GPUs,Tenant\n"),
    "title and blank rows": "Jobs, March,,\n,,,\n" + PLAIN.replace("\n", "\n,,,\n\n"),
    "month first": dated("3/17/2025 9:00 AM", "3/17/25 1:30 PM"),
    "day first": dated("17/03/2025 09:00", "17.03.2025 13:30:00"),
    "named month": dated('"Mar 17, 2025 09:00"', "17-Mar-2025 13:30"),
    "zones": dated("2025-03-17T09:00:00Z", "2025-03-17T15:30:00+02:00"),
    "seconds of the day": dated("45000", "61200"),
    "offsets": dated("100", "4:31:40").replace("5400", "1h30m"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_trace_reads_the_same_however_it_was_saved(saved, spelling):
    trace = read_trace(saved(SPELLINGS[spelling]))
    assert trace.jobs == [TraceJob(0, 5400, 1, 2, "café"), TraceJob(16200, 60, 1, 1, "007")]
    assert not trace.notes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "t.csv: is empty"),
        (HEADER, "t.csv: has no jobs"),
        (b"PK\3\4\0", "is not a text file"),
        ("Jobs\nsubmit_time,gpus\n", "t.csv:2: the header lacks the columns duration"),
        ("submit_time,duration,gpus,GPUs\n", "t.csv:1: has two columns named 'gpus'"),
        (HEADER + "\n0,,1\n", "t.csv:3: duration is empty"),
        (HEADER + "0,-5,1\n", "t.csv:2: duration: '-5' is not between zero"),
        (HEADER + "0,1e999,1\n", "is not a number"),
        (HEADER + "0,5,0.5\n", "gpus: '0.5' is not a whole number"),
        (HEADER + '0,"1,200",1\n', "could be a fraction or thousands"),
        (HEADER + "0,1,200,1,a\n", "t.csv:2: has 5 values under 4 columns"),
        (HEADER + '0,1,1,"a\n0,1,1,b\n', "t.csv:2: .*quote"),
        (HEADER + "01/02/2025,5,1\n", "could have the day or the month first"),
        (HEADER + "45733.375,5,1\n45734,5,1\n", "t.csv:2: .* could be dates or seconds"),
        (HEADER + "20250317,5,1\n20250318,5,1\n", "t.csv:2: .* could be dates or seconds"),
        (HEADER + "2025-02-30,5,1\n", "is not a date"),
        (HEADER + "0,5,1\n2025-02-03,5,1\n", "t.csv:3: .* mixes dates and seconds"),
        (HEADER + "1742202000000,5,1\n", "is out of range"),
    ],
)
def test_a_bad_trace_is_refused_with_its_line_and_cause(saved, content, message):
    with pytest.raises(UserError, match=message):
        read_trace(saved(content))


def test_a_huge_file_is_refused_unread(saved):
    with saved("").open("wb") as file:
        file.truncate((sheet.MAX_MIB << 20) + 1)
    with pytest.raises(UserError, match="larger than 64 MiB"):
        read_trace(Path("t.csv"))


def test_an_estimate_of_zero_is_no_estimate(saved):
    trace = read_trace(saved("submit_time,duration,gpus,estimate\n0,9,1,0\n1,9,1,0.2\n2,9,1,\n"))
    assert [job.estimate for job in trace.jobs] == [0, 1, 0]


def test_a_misspelt_column_is_pointed_out(saved):
    (note,) = read_trace(saved(PLAIN.replace("tenant", "tennant"))).notes
    assert note == "column 'tennant' is ignored; did you mean 'tenant'?"


def test_the_published_layouts_are_recognised(saved):
    philly = "timestamp,duration,num_gpus,gpu_time,cluster\n"
    philly += "2017-10-02 00:01:00,9.0,32,288,1e5\n2017-10-02 00:00:00,5.0,1,5,abc\n"
    assert read_trace(saved(philly)).jobs == [
        TraceJob(0, 5, 1, 1, "abc"),
        TraceJob(60, 9, 4, 8, "1e5"),
    ]

    helios = "# a comment, and more\ntenant,submit_time,num_chips,num_nodes,duration_s\n"
    helios += "a,1000000,16,2,7.0\na,4000000,2,1,1\n"
    assert read_trace(saved(helios)).jobs == [TraceJob(0, 7, 2, 8, "a"), TraceJob(3, 1, 1, 2, "a")]

    openb = read_trace(saved(OPENB + "a,500,64,1,250,10,100,30\nb,1,1,1,1000,11,12,\n"))
    assert openb.jobs == [TraceJob(0, 70, 1, 1, millicores=500, mebibytes=64)]
    assert len(openb.notes) == 2

    assert read_weights(saved("vc,node num\n1e5,64\n")) == {"1e5": 64}
    nodes = read_nodes(saved("sn,cpu_milli,memory_mib,gpu\nn,8000,1024,2\n")).cluster().nodes
    assert nodes.total == {"cpu": 8000, "memory": 2**30, "nvidia.com/gpu": 2, "pods": 110}


@pytest.mark.parametrize("what", MAX_IN_ALL)
def test_the_line_that_takes_a_trace_past_a_limit_is_named(what, saved, monkeypatch):
    monkeypatch.setitem(MAX_IN_ALL, what, 2)
    two = "submit_time,duration,gpus,tenant,priority\n0,1,1,a,0\n0,1,1,b,1\n"

    assert len(read_trace(saved(two)).jobs) == 2
    with pytest.raises(UserError, match=f"t.csv:4: the trace has more than 2 {what}"):
        read_trace(saved(two + "0,1,1,c,2\n"))
