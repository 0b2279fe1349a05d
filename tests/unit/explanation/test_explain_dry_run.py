import json

import pytest
import yaml

from tests.job_manifests import job, requests, task
from tests.unit.support.explaining import cli, saved
from tests.unit.support.making_room import config
from tests.unit.support.sim import GPU, Sim, device_sim, topology_sim
from tests.unit.support.topology import PACKING, hard
from volcano_py.api import keys
from volcano_py.api.builtin import WORKLOADS
from volcano_py.api.devices import API_VERSION
from volcano_py.sandbox import devices, manifests

URGENT = {
    "apiVersion": "scheduling.k8s.io/v1",
    "kind": "PriorityClass",
    "metadata": {"name": "urgent"},
    "value": 100,
}


def workers(count, gpus=8, **fields):
    return task(replicas=count, container=requests(**{GPU: gpus}), **fields)


@pytest.fixture
def dry_run(tmp_path):
    def run(sim, content, *flags, config=None):
        text = content if isinstance(content, str) else yaml.safe_dump_all(content)
        (tmp_path / "job.yaml").write_text(text)
        files = ("-f", tmp_path / "job.yaml", "--snapshot", saved(sim, tmp_path, config))
        return cli("explain", "-n", "team", *files, *flags)

    return run


@pytest.fixture
def answers(dry_run):
    def run(*arguments, **options):
        result = dry_run(*arguments, "-o", "json", **options)
        assert result.exit_code == 0, result.output
        return {said["name"]: said for said in json.loads(result.stdout)["items"]}

    return run


def test_a_job_is_placed_in_one_rack(dry_run):
    sim = topology_sim()
    sim.add_tree(2, 2, gpus=8)
    sim.fill("node0", gpus=1)
    result = dry_run(sim, [job(workers(2), networkTopology=hard(1))], config=PACKING)
    assert result.stdout.splitlines() == [
        "Job team/train would start now.",
        "Queue:          default",
        "Placement:",
        "  NODE    PODS",
        "  node2   train-worker-0",
        "  node3   train-worker-1",
    ]


def test_the_victims_are_those_that_the_scheduler_then_evicts(answers):
    sim = Sim(config())
    for node, age in zip(sim.add_nodes(3, gpus=8), (500, 10, 90), strict=True):
        sim.start(f"on-{node}", [node], gpus=8, age=age)
    sim.run()

    urgent = job(workers(2), priorityClassName="urgent")
    said = answers(sim, [urgent, URGENT], config=config())["train"]
    never = answers(sim, [urgent, URGENT | {"preemptionPolicy": "Never"}], config=config())["train"]

    sim.submit("train", 2, gpus=8, priority=100)
    sim.run(1)
    assert said["verdict"] == "StartsAfterEvictions"
    assert len(sim.evicted) == 2
    assert [victim["pod"] for victim in said["evictions"]] == [f"team/{p}" for p in sim.evicted]
    assert set(said["placements"].values()) == {"n1", "n2"}
    assert (never["verdict"], never["evictions"]) == ("Waits", [])


@pytest.mark.parametrize(
    "spelt",
    [
        yaml.safe_dump_all,
        lambda items: "---\n# nothing\n---\n" + yaml.safe_dump_all(items).replace("\n", "\r\n"),
        lambda items: yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": items}),
        lambda items: json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent="\t"),
    ],
)
def test_work_in_one_file_competes_in_the_order_given(sim, answers, spelt):
    sim.add_nodes(2, gpus=8)
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "a"}}
    said = answers(sim, spelt([job(workers(2), name="z"), service, job(workers(2), name="a")]))
    assert (said["z"]["verdict"], said["a"]["verdict"]) == ("Starts", "Waits")
    assert f"needs 16 {GPU}" in said["a"]["reason"]


def test_pods_groups_and_built_in_workloads_are_tried_too(sim, answers):
    sim.add_nodes(7, gpus=8)
    template = {"spec": manifests.pod("", gpus=8)["spec"]}
    batch = {"apiVersion": "batch/v1", "kind": "Job", "spec": {"parallelism": 3}}
    batch["metadata"] = {"name": "batch", "annotations": {keys.GROUP_MIN_MEMBER: "3"}}
    batch["spec"]["template"] = template
    web = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}}
    web["spec"] = {"replicas": 2, "template": template}

    said = answers(
        sim, [*manifests.gang("gang", 2, gpus=8), manifests.pod("lone", gpus=8), batch, web]
    )

    placed = {name: len(each["placements"]) for name, each in said.items()}
    assert placed == {"gang": 2, "lone": 1, "batch": 3, "web": 1}
    assert said["web"]["kind"] == "Deployment"
    assert GPU in said["web"]["reason"]


def workload(api_version, kind, **spec):
    spec["template"] = {"spec": manifests.pod("", gpus=8)["spec"]}
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}, "spec": spec}


def test_a_deployment_that_exists_is_not_counted_twice(sim, dry_run):
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "u"}
    metadata = {"name": "web-5d", "namespace": "team"}
    metadata["ownerReferences"] = [owner | {"controller": True}]
    replica_set = next(kind for kind in WORKLOADS if kind.name == "ReplicaSet")
    sim.objects[replica_set, "team/web-5d"] = {"metadata": metadata}
    result = dry_run(sim, [workload("apps/v1", "Deployment")])
    assert "Deployment team/web exists already; explain one of its pods" in result.stderr


def test_a_suspended_job_is_tried_as_if_resumed(sim, dry_run):
    sim.add_nodes(1, gpus=8)
    result = dry_run(sim, [workload("batch/v1", "Job", suspend=True)])
    assert "Job web is suspended, and was tried as if resumed." in result.stderr
    assert "would start now." in result.stdout


def test_a_queue_in_the_file_replaces_the_one_in_the_cluster(sim, answers):
    sim.add_nodes(2, gpus=8)
    sim.add_queue("research", capability={GPU: 8})
    queue = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue"}
    queue |= {"metadata": {"name": "research"}, "spec": {"capability": {GPU: 16}}}
    train = job(workers(2), queue="research")
    assert answers(sim, [train])["train"]["verdict"] == "Waits"
    assert answers(sim, [train, queue])["train"]["verdict"] == "Starts"


def test_claims_are_made_from_their_template(answers):
    sim = device_sim()
    sim.add_gpu_nodes(2, 2)
    request = {"name": "gpu", "exactly": {"deviceClassName": devices.DRIVER, "count": 2}}
    template = {"apiVersion": API_VERSION, "kind": "ResourceClaimTemplate"}
    template |= {
        "metadata": {"name": "two"},
        "spec": {"spec": {"devices": {"requests": [request]}}},
    }
    pod = {"resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": "two"}]}

    def tried(replicas):
        return answers(sim, [job(task(replicas=replicas, pod=pod)), template])["train"]

    assert len(set(tried(2)["placements"].values())) == 2
    assert tried(3)["verdict"] == "Waits"


def test_what_the_dry_run_leaves_out_is_said(sim, dry_run):
    sim.add_nodes(1, gpus=8)
    later = task("later", dependsOn={"name": ["worker"]})
    volumes = [{"mountPath": "/data", "volumeClaim": {}}]
    other = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob"}
    result = dry_run(sim, [job(workers(1), later, minAvailable=1, volumes=volumes), other])
    assert "would start now." in result.stdout
    for word in ("Task later", "Volumes", "PyTorchJob"):
        assert word in result.stderr


def test_standard_input_named_twice_is_empty_the_second_time():
    result = cli("explain", "-f", "-", "-f", "-", input=yaml.safe_dump(job()))
    assert "-: is empty" in result.stderr


def _aliases(levels, leaf):
    lines = [f"a0: &a0 {leaf}"]
    lines += [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, levels)]
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "job.yaml: is empty"),
        ("a: b\n c: d", "job.yaml:2:3: broken YAML"),
        ("hello", "should be an object"),
        ("kind: Job", "apiVersion: is required"),
        ("#" * 2**20 + "\n", "larger than 1 MiB"),
        ("[" * 40 + "]" * 40, "nested more than 32 deep"),
        ("a: &a [*a]", "nested more than 32 deep"),
        (_aliases(12, "x"), "expands to more than 100,000 values"),
        (_aliases(5, "x" * 9000), "expands to more than 8 MiB"),
        ([URGENT], "hold no Job"),
        ([job(workers("many"))], r"spec.tasks[0].replicas: should be a whole number"),
        ([job(workers(10_001))], "at most 10,000 pods"),
        ([job(workers(1, "lots"))], "'lots' is not a quantity"),
        ([manifests.pod("a", cpu="lots")], "'lots' is not a quantity"),
        ([job(minAvailable=2)], "minAvailable: must not exceed"),
        ([job(plugins={"shh": []})], "did you mean 'ssh'"),
        ([job(priorityClassName="urgnet"), URGENT], "did you mean 'urgent'"),
        ([job(name="My job")], "metadata.name: use lower case"),
        ([job(), job()], "Job team/train exists already"),
        ([manifests.pod("a", scheduler="other")], "set it to volcano"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_manifest_is_refused_with_the_cause(sim, dry_run, content, message):
    result = dry_run(sim, content)
    assert result.exit_code == 1
    assert message in result.stderr


@pytest.mark.parametrize("word", ["2026-01-31", "2026-13-01", "2026-01-31T09:00:00Z", "="])
def test_what_kubectl_reads_as_text_needs_no_quotes(word, answers):
    sim = topology_sim()
    sim.add_tree(1, 1, gpus=8)
    text = yaml.safe_dump(manifests.pod("p", annotations={"note": "WORD"})).replace("WORD", word)

    assert answers(sim, text)["p"]["verdict"] == "Starts"


def test_a_job_with_no_replicas_is_not_said_to_wait(dry_run):
    sim = Sim()
    sim.add_nodes(1, gpus=8)
    result = dry_run(sim, [job(workers(0), name="empty")])
    assert result.exit_code != 0
    assert "Job empty would have no pods" in result.output
