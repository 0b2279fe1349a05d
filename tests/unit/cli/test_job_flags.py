"""What `job` and `queue` make of their flags, with no cluster."""

import subprocess

import pytest
import yaml

from tests.job_manifests import on, partitions, stored_job, task
from tests.unit.support.explaining import cli
from volcano_py.api import keys
from volcano_py.api.foreign_jobs import result_of
from volcano_py.api.job import Job
from volcano_py.api.job_rules import update_problems
from volcano_py.api.namespace_queue import parent_identity, queue_identity
from volcano_py.api.natural import natural
from volcano_py.api.podgroup import PodGroup
from volcano_py.cli.jobs.any_job import AnyJob
from volcano_py.cli.jobs.resize import resize_patch
from volcano_py.controllers.job.group import build_group, group_patch


def dry_run(line, *more):
    return cli("job", "submit", "--dry-run", "--image", "i", *line.split(), *more)


def submitted(line, *more):
    result = dry_run(line, *more)
    assert result.exit_code == 0, result.output
    return yaml.safe_load(result.stdout)


def test_a_command_and_its_variables_stay_text():
    words = ["python", "-n", "1e5", "--", "no", "a b", "", "é: {x}"]
    (worker,) = submitted("1e5 -e LR=1e-3 -e ON=a=b --", *words)["spec"]["tasks"]
    (container,) = worker["template"]["spec"]["containers"]
    assert container["command"] == words
    assert container["env"] == [{"name": "LR", "value": "1e-3"}, {"name": "ON", "value": "a=b"}]


def test_topology_holds_for_the_whole_job_or_for_each_partition():
    whole = submitted("x --replicas 4 --topology 0")["spec"]
    assert whole["networkTopology"] == {"mode": "hard", "highestTierAllowed": 0}
    split = submitted("x --replicas 4 --topology rack --topology-mode soft --partition-size 2")
    topology = {"mode": "soft", "highestTierName": "rack"}
    assert "networkTopology" not in split["spec"]
    assert split["spec"]["tasks"][0]["partitionPolicy"] == partitions(
        2, 2, networkTopology=topology
    )


def test_a_launcher_takes_no_gpu_and_is_no_part_of_the_gang():
    line = "x --replicas 3 --gpus 8 --gpu-model A --gpu-model B --framework mpi -- mpirun"
    spec = Job.model_validate(submitted(line)).spec
    workers, launcher = (each.template["spec"] for each in spec.tasks)
    assert (spec.minimum, spec.replicas) == (3, 4)
    assert "['A', 'B']" in str(workers["affinity"])
    assert "affinity" not in launcher and "resources" not in launcher["containers"][0]


@pytest.mark.parametrize("flags", ["-q ml/exp", "-n ml -q ml/exp", "-n ml -q namespace/exp"])
def test_a_namespace_queue_is_written_as_volcano_reads_it(flags):
    job = submitted(f"x {flags}")
    assert (job["metadata"]["namespace"], job["spec"]["queue"]) == ("ml", "namespace/exp")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("Train", "not a valid name"),
        ("x" * 60, "no more than 63"),
        ("1st --framework pytorch", "begin it with a letter"),
        ("x --time 90", "a duration such as"),
        ("x --time 0s", "no time at all"),
        ("x --memory 64GB", "64GB"),
        ("x --replicas 0", "--replicas"),
        ("x --gpu-model H100", "needs --gpus"),
        ("x --gpus 1 --gpu-model a,b", "cannot be a node's label"),
        ("x --gpus 1 --gpu-resource gpu", "such as amd.com/gpu"),
        ("x --replicas 3 --partition-size 2", "no multiple"),
        ("x --framework mpi", "needs a COMMAND"),
        ("x -n ml -q other/exp", "only from namespace other"),
        ("x -e LR", "NAME=VALUE"),
        ("x --volume data", "CLAIM:PATH"),
        ("x --volume a:/d --volume b:/d", "duplicated mountPath"),
    ],
)
def test_a_bad_flag_is_named(line, cause):
    result = dry_run(line)
    assert result.exit_code and cause in result.stderr and not result.stdout


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("q --capability gpu=8", "try cpu, memory or nvidia.com/gpu"),
        ("q --capability cpu", "RESOURCE=AMOUNT"),
        ("q --deserved cpu=lots", "lots"),
        ("q --guarantee cpu=4 --deserved cpu=2", "needs a deserved"),
        ("ml/q --weight 2", "has no --weight"),
        ("ml/q --parent other/p", "a queue of namespace ml"),
        ("ml/q --parent root", "below root"),
        ("q --parent ml/p", "must be a Queue"),
        ("a/b/c", "not a valid name"),
    ],
)
def test_a_bad_queue_is_named(line, cause):
    result = cli("queue", "create", "--dry-run", *line.split())
    assert result.exit_code and cause in result.stderr and not result.stdout


def test_every_spelling_in_a_manifest_names_the_same_queue():
    assert {queue_identity("ml", text) for text in ("ml/a", "namespace/a")} == {"ml/a"}
    assert {parent_identity("ml", text) for text in ("ml/a", "namespace/a", "a")} == {"ml/a"}
    assert (queue_identity("ml", "other/a"), parent_identity("ml", "other/a")) == (
        "'other/a'",
        None,
    )
    assert parent_identity("cluster", "cluster/a") == "a"


DRIVER = task("driver", dependsOn={"name": ["worker"]})


@pytest.mark.parametrize(
    ("tasks", "spec", "size", "expected"),
    [
        ([task(replicas=4)], {}, 6, [6]),
        ([task(replicas=4, minAvailable=4)], {"minAvailable": 4}, 6, [6, 6, 6]),
        ([task(replicas=4, minAvailable=2)], {"minAvailable": 2}, 6, [6, 2, 2]),
        ([task(replicas=4, minAvailable=3)], {"minAvailable": 3}, 2, [2, 2, 2]),
        ([task(replicas=4), DRIVER], {"minAvailable": 4}, 2, [2, 2]),
        ([task(replicas=6, partitionPolicy=partitions(3, 2, minPartitions=2))], {}, 2, [2, 1, 1]),
        ([task(replicas=6, partitionPolicy=partitions(3, 2, minPartitions=2))], {}, 8, [8, 4, 2]),
    ],
)
def test_minimums_follow_a_resize(tasks, spec, size, expected):
    old = stored_job(*tasks, **spec).spec
    assert [step["value"] for step in resize_patch(old, old.tasks[0], size)] == expected


def in_phase(job, phase, **state):
    return Job.model_validate(job.wire() | {"status": {"state": {"phase": phase, **state}}})


def test_only_a_job_that_waits_may_change_its_estimate_and_none_its_partition_size():
    old, new = stored_job(), stored_job(runningEstimate="1h")
    refused = [
        p for p in ("Pending", "Aborted", "Running") if any(update_problems(in_phase(old, p), new))
    ]
    assert refused == ["Running"]
    halves, quarters = (
        stored_job(task(replicas=4, partitionPolicy=partitions(n, 4 // n))) for n in (2, 4)
    )
    assert "spec.tasks cannot change" in next(update_problems(halves, quarters))


def test_a_group_that_started_during_an_edit_keeps_its_queue_and_estimate():
    before = build_group(stored_job(queue="a", runningEstimate="1h"), len)
    wanted = build_group(stored_job(queue="b", runningEstimate="2h"), len)
    spec, annotations = (step["value"] for step in group_patch(wanted, PodGroup(**before)))
    assert (spec["queue"], annotations[keys.RUNNING_ESTIMATE]) == ("b", "2h")
    assert group_patch(wanted, PodGroup(**before | {"status": {"phase": "Running"}})) == []


@pytest.mark.parametrize(
    ("reason", "phase"), [("CommandIssued", "Suspended"), ("PodFailed", "Aborted")]
)
def test_a_job_that_aborted_itself_does_not_read_as_suspended(reason, phase):
    job = in_phase(stored_job(policies=[on("PodFailed", "AbortJob")]), "Aborted", reason=reason)
    typed = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job"}
    assert AnyJob.of(typed | job.wire()).phase == phase


@pytest.mark.parametrize(
    ("status", "result"),
    [
        ({"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"}, "Completed"),
        ({"jobDeploymentStatus": "Complete", "jobStatus": "STOPPED"}, "Failed"),
        ({"jobDeploymentStatus": "Retrying", "jobStatus": "FAILED"}, None),
        ({"conditions": [{"type": "Failed", "status": "False"}]}, None),
    ],
)
def test_the_result_of_another_operators_job(status, result):
    assert result_of({"status": status}) == result


def test_names_sort_as_people_count():
    names = ["a", "node-2", "node-10", "node-10-1", "r2n9", "r2n10", "r10n1"]
    assert sorted(set(names), key=natural) == names != sorted(names)


def test_bash_takes_the_completion_script():
    script = cli("completion", "bash").stdout + "\ncomplete -p volcano-py"
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("_volcano_py_completion volcano-py\n")
