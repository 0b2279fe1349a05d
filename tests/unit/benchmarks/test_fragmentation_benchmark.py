import random

import pytest
from click.testing import CliRunner

from benchmarks.fragmentation import POLICIES, Size, arrivals, main
from benchmarks.rig.workloads import OPENB_NODES

PODS = "openb_pod_list_default.csv"


@pytest.mark.parametrize("length", [3, 30])
def test_the_trace_is_stretched_or_cut_to_the_demand(length):
    assert len(arrivals([Size(1, 1, 1, 500)] * length, 5200, random.Random(1))) == 10


def test_each_policy_fills_a_gpu_with_three_shares_and_refuses_the_fourth(tmp_path):
    (tmp_path / OPENB_NODES).write_text("cpu_milli,memory_mib,gpu\n8000,8000,1\n")
    (tmp_path / PODS).write_text("cpu_milli,memory_mib,num_gpu,gpu_milli\n1000,1000,1,300\n")
    done = CliRunner().invoke(main, [f"--traces={tmp_path}", "--workload=default", "--seeds=1"])
    assert done.stdout.count("| 90.00% ± 0.00 | 120.0% ± 0.0 ") == len(POLICIES), done.output


@pytest.mark.parametrize(("text", "cause"), [(None, "cannot read"), ("a\n1\n", "needs numbers")])
def test_a_missing_or_wrong_trace_is_named(tmp_path, text, cause):
    if text:
        (tmp_path / OPENB_NODES).write_text(text)
    done = CliRunner().invoke(main, [f"--traces={tmp_path}"])
    assert (done.exit_code, cause in done.stderr, OPENB_NODES in done.stderr) == (1, True, True)
