"""Each limit of docs/reference/limits.md: what users bring passes, and more is refused quickly."""

import asyncio
import itertools
from pathlib import Path

import pytest
from click.testing import CliRunner
from pydantic import ValidationError

from tests.job_manifests import stored_job, task
from tests.unit.support.capped import MIB, capped, exit_code_under_caps
from tests.unit.support.sim import queue_sim, topology_sim
from tests.unit.support.topology import exactly, hard, partition_policy
from volcano_py.api import keys
from volcano_py.api.builtin import WORKLOADS
from volcano_py.api.duration import parse_duration
from volcano_py.api.hypernode import HyperNodeSpec
from volcano_py.api.job import Job
from volcano_py.api.podgroup import PodGroupSpec
from volcano_py.cli.main import main
from volcano_py.cluster.supplies.devices.cel import CelSelector
from volcano_py.controllers.job.admission import own_problems, template_problems
from volcano_py.controllers.job.lifecycle import advance
from volcano_py.controllers.job.observed import Observed
from volcano_py.controllers.sharding import settings as sharding
from volcano_py.controllers.topology.settings import enabled_sources
from volcano_py.errors import UserError
from volcano_py.explanation.manifests import read_manifests
from volcano_py.sandbox.kubelet.script import RUN_SECONDS, script_of
from volcano_py.scheduling.config import parse_config
from volcano_py.simulation.trace import read_trace

INT32 = 2**31 - 1
EVERYTHING = (Path(__file__).parents[3] / "examples/gpu-cluster.conf").read_text()


def test_the_caps_stop_a_child_that_takes_too_much():
    assert exit_code_under_caps(lambda: bytearray(2 * MIB << 20)) == 1
    assert exit_code_under_caps(lambda: sum(itertools.count()), cpu_seconds=1) < 0


# Jobs


def containers(count):
    return {"containers": [{"name": f"c{n}", "image": "busybox"} for n in range(count)]}


def a_task_for_each_pod(count, **fields):
    return [task(f"worker-{n}", **fields) for n in range(count)]


LARGE_JOBS = {
    "replicas": lambda: stored_job(task(replicas=100_000)),
    "tasks": lambda: stored_job(*a_task_for_each_pod(2000), plugins={"svc": []}),
    "pytorch": lambda: stored_job(task("master"), task(replicas=16_384), plugins={"pytorch": []}),
    "mpi": lambda: stored_job(task("master"), task(replicas=4096), plugins={"mpi": []}),
    "tensorflow": lambda: stored_job(task(replicas=4096), plugins={"tensorflow": []}),
}
OVERSIZED_JOBS = {
    "at most 100,000 replicas": lambda: stored_job(task("a", INT32), task("b", INT32)),
    "30000 pods do not fit in 1 MiB": lambda: stored_job(task("w", 30_000), plugins={"svc": []}),
    "2001 pods do not fit in 1 MiB": lambda: stored_job(
        task("master"), task("worker", 2000, pod={"subdomain": "s" * 10**6}), plugins={"mpi": []}
    ),
    "do not fit in TF_CONFIG": lambda: stored_job(task("ps", 9000), plugins={"tensorflow": []}),
    "do not fit in MPI_HOST": lambda: stored_job(
        task("master"), task("worker", 7000), plugins={"mpi": []}
    ),
    "give at most 256": lambda: stored_job(task(pod=containers(20_000))),
    "dependsOn names no task": lambda: stored_job(
        task(dependsOn={"name": [f"wroker-{n}" for n in range(50_000)]}),
        *a_task_for_each_pod(1999),
    ),
}


@pytest.mark.parametrize("name", LARGE_JOBS)
@capped
def test_a_job_as_large_as_users_bring_is_valid(name):
    assert own_problems(LARGE_JOBS[name]()) == []


@pytest.mark.parametrize("cause", OVERSIZED_JOBS)
@capped
def test_a_larger_job_is_refused_briefly_and_still_gets_a_status(cause):
    job = OVERSIZED_JOBS[cause]()
    problems = "; ".join(own_problems(job))
    assert cause in problems
    assert len(problems) < 1000
    status = advance(job, Observed(), 0).status
    assert (
        Job.model_validate(job.wire() | {"status": status.wire()}).status.state.phase == "Pending"
    )


@capped
def test_a_pod_that_plugins_would_swell_is_refused_before_it_is_sent():
    plugins = {"ssh": [f"--ssh-key-file-path=/{'p' * 1_400_000}"]}
    job = stored_job(task(pod=containers(256)), plugins=plugins)
    (problem,) = asyncio.run(template_problems(None, job, job.spec.tasks))
    assert "would exceed 1.5 MiB" in problem


# Gangs

HUGE_GROUPS = {
    "minMember": {"minMember": INT32},
    "role": {"minMember": INT32, "minTaskMember": {"worker": INT32}},
    "resources": {"minMember": 2, "minResources": {"cpu": "1e99", "nvidia.com/gpu": 2**63 - 1}},
    "topology": {"minMember": INT32, "networkTopology": hard(2**63 - 1)},
    "subGroupSize": {"subGroupPolicy": [partition_policy(INT32, hard(1), minimum=1)]},
    "minSubGroups": {"subGroupPolicy": [partition_policy(1, hard(1), minimum=INT32)]},
    "policies": {
        "subGroupPolicy": [partition_policy(1, minimum=1, name=f"t{n}") for n in range(2000)]
    },
}


def beside_a_small_gang(sim):
    sim.add_job("small", 2, hard(1))
    assert set(sim.run()) == set(sim.run(3600)) == {"small-0", "small-1"}


@pytest.mark.parametrize("name", HUGE_GROUPS)
@capped
def test_a_group_that_asks_for_the_impossible_waits_and_holds_up_nobody(name):
    sim = topology_sim(EVERYTHING)
    sim.add_tree(4, 2)
    sim.add_group("huge", 1, **HUGE_GROUPS[name])
    sim.add_member("huge", 0, part=0, role="worker")
    beside_a_small_gang(sim)
    assert 0 < len(str(sim.refusal("huge-0"))) <= 2048


@capped
def test_so_does_a_workload_that_asks_for_it_by_annotation():
    sim, kind = topology_sim(EVERYTHING), WORKLOADS[0]
    sim.add_tree(4, 2)
    notes = {"annotations": {keys.GROUP_MIN_MEMBER: str(INT32)}}
    uid = sim.put(kind, "huge", metadata=notes, spec={})["metadata"]["uid"]
    owner = {"apiVersion": kind.api_version, "kind": kind.name, "name": "huge", "uid": uid}
    sim.add_pod("huge-0", owner=owner | {"controller": True}, memory="4Ei")
    beside_a_small_gang(sim)
    assert sim.refusal("huge-0")


def test_a_reason_that_quotes_a_long_annotation_is_cut(sim):
    sim.add_pod("lost", queue="q" * 250_000)
    sim.run()
    assert len(str(sim.refusal("lost"))) == 2048


def test_a_group_has_at_most_as_many_subgroup_policies_as_a_job_has_tasks():
    with pytest.raises(ValidationError, match="at most 2000 items"):
        PodGroupSpec(subGroupPolicy=[{}] * 2001)


# Queues and HyperNodes


@pytest.mark.parametrize("namespace", ["", "team/"])
@capped
def test_a_chain_of_queues_too_deep_takes_no_work_and_holds_up_nobody(namespace):
    sim = queue_sim(nested=True)
    sim.allot("top", allowedNamespaces=["*"])
    sim.allot(f"{namespace}q0", parent="cluster/top" if namespace else "top")
    for level in range(1, 3000):
        sim.allot(f"{namespace}q{level}", parent=f"q{level - 1}")
    sim.add_gang("deep", 1, queue="namespace/q2999" if namespace else "q2999", gpus=1)
    sim.add_gang("usual", 1, gpus=1)
    assert set(sim.run()) == {"usual-0"}
    assert "deep" in str(sim.refusal("deep-0"))


def patterns(*texts):
    return [{"type": "Node", "selector": {"regexMatch": {"pattern": text}}} for text in texts]


def problems_of(members):
    return HyperNodeSpec(tier=1, members=members).problems()


@capped
def test_a_hypernode_can_name_every_node_of_a_large_cluster():
    names = [f"gpu-node-{n:05}.example.com" for n in range(20_000)]
    assert problems_of(exactly("Node", *names)) == []
    assert problems_of(patterns("|".join(names[:5000]))) == []
    assert problems_of(patterns(*(rf"^rack{n}-node\d{{1,4}}$" for n in range(256)))) == []
    with pytest.raises(ValidationError, match="at most 20000 items"):
        problems_of(exactly("Node", "one-more", *names))


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [("n", "at most 256 members"), (r"\pL{100}", "RE2 instructions"), (r"\pL{999}", "RE2 instr")],
)
@capped
def test_too_many_or_too_complex_patterns_are_refused(pattern, cause):
    problems = problems_of(patterns(*(f"{pattern}{n}" for n in range(20_000))))
    assert len(problems) == 5
    assert all(cause in problem for problem in problems)


@capped
def test_tiers_beyond_the_limit_are_left_out_and_the_lower_ones_work():
    sim = topology_sim()
    sim.checks_limits = False
    sim.add_hypernode("h1", 1, sim.add_nodes(2, cpu=4))
    for tier in range(2, 10_000):
        sim.add_hypernode(f"h{tier}", tier, children=[f"h{tier - 1}"])
    beside_a_small_gang(sim)
    faults = sim.cluster.topology.tree.faults
    assert ("h32" in faults, faults["h33"].reason) == (False, "TooManyTiers")


# Text


def laughs(template):
    levels = (f"a{n + 1}: &a{n + 1} {template.replace('*', f'*a{n}')}" for n in range(30))
    return "\n".join(["a0: &a0 {k: v}", *levels])


OVERSIZED_YAML = {
    "size": ("#" * (2**20 + 1), "larger than 1 MiB"),
    "depth": ("[" * 500_000, "nested more than 32 deep"),
    "cycle": ("a: &a [*a]", "nested more than 32 deep"),
    "aliases": (laughs("[*, *, *]"), "more than 100,000 values"),
    "merges": (laughs("{<<: [*, *, *]}"), "more than 100,000 values"),
    "long alias": (f"a: &a {'x' * 10_000}\nb: [{'*a, ' * 50_000}]", "expands to more than 8 MiB"),
    "base 60": (f"a: {':'.join('1' * 100_000)}", "a number is longer than 64"),
    "hexadecimal": (f"actions: 0x{'f' * 5000}", "a number is longer than 64"),
}


@pytest.mark.parametrize("name", OVERSIZED_YAML)
@capped
def test_configs_and_manifests_refuse_oversized_yaml(name, tmp_path):
    text, cause = OVERSIZED_YAML[name]
    with pytest.raises(UserError, match=cause):
        parse_config(text)
    with pytest.raises(UserError, match=cause):
        enabled_sources(text, ["label"])
    with pytest.raises(UserError, match=cause):
        sharding.parse_config(text)
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(UserError, match=cause):
        read_manifests(tmp_path / "job.yaml")


@pytest.mark.parametrize(
    ("piece", "count", "cause"),
    [
        ("1", 100_000, ":2: gpus: '1+' is longer than 256 characters"),
        (",", 16 << 20, ":2: the row is longer than 256 KiB"),
        (',"\n"', 1 << 20, ":2: the row is longer than 256 KiB"),
        ("\n0,1,1", 11 << 20, "is larger than 64 MiB"),
    ],
    ids=["value", "cells", "cells on many lines", "file"],
)
@capped
def test_an_oversized_trace_is_refused(piece, count, cause, tmp_path):
    path = tmp_path / "trace.csv"
    path.write_text(f"submit_time,duration,gpus\n0,1,1{piece * count}x\n")
    with pytest.raises(UserError, match=cause):
        read_trace(path)
    path.unlink()


@pytest.mark.long
@capped
def test_a_config_full_of_values_is_refused_before_all_are_read():
    with pytest.raises(UserError, match="more than 100,000 values"):
        parse_config("- a\n" * 2**18)


@capped
def test_a_near_miss_makes_no_pattern_backtrack():
    for seconds in range(100):
        with pytest.raises(ValueError, match="not a duration"):
            parse_duration(f"{'111s' * 15}{seconds}x")
    with pytest.raises(ValueError, match="not a time"):
        script_of([], {RUN_SECONDS: "1" * 250_000 + "x"})
    assert script_of(["sh", "-" + "c" * 250_000], {}).seconds == float("inf")


@capped
def test_nor_does_an_unclosed_string_in_a_device_selector():
    assert "does not compile" in CelSelector("'''" + "\\" * 200).problem


# Flags


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "--scheduler-name="], "'--scheduler-name': '' is not one name"),
        (["run", "--scheduler-name=a,b"], "repeat the flag"),
        (["run", f"--watch-timeout={10**400}"], "1<=x<=86400"),
        (["sandbox", f"--nodes={INT32}"], "0<=x<=100000"),
        (["sandbox", f"--scheduler-conf={__file__}"], "broken YAML"),
    ],
)
@capped
def test_a_bad_flag_is_refused_before_anything_starts(arguments, cause, tmp_path):
    absent = str(tmp_path / "absent")
    result = CliRunner(env={"KUBECONFIG": absent}).invoke(main, arguments)
    assert cause in result.output
    assert "Starting" not in result.output
