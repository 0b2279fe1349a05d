"""Claims through the real API server, beside kube-controller-manager and kube-scheduler."""

import re
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from tests.e2e.harness import KUBE_SCHEDULER, ApiError, eventually, gang, node, pod
from volcano_py.api.devices import FINALIZER
from volcano_py.api.quantity import parse_amount
from volcano_py.sandbox.devices import (
    DRIVER,
    claim,
    claim_template,
    device_class,
    gpu,
    gpu_slice,
    request,
    resource_slice,
    using,
)
from volcano_py.sandbox.manifests import VOLCANO_PY
from volcano_py.scheduling.config import DEFAULT_CONFIG

EXAMPLE = Path(__file__).parents[2] / "examples" / "devices"
OWN = f'device.attributes["{DRIVER}"]'
SELECTORS = [
    f'{OWN}.model == "a"',
    f"{OWN}.index % 2 == 0",
    f'{OWN}.firmware.isGreaterThan(semver("1.9.0"))',
    f'device.capacity["{DRIVER}"].memory.compareTo(quantity("64Gi")) >= 0',
    f'!has(device.attributes["other.io"].model) && {OWN}.?rare.orValue(true)',
]
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 3))]
# Sent with spaces, which makes the API server refuse any patch to a claim that holds it.
CONFIG = [{"opaque": {"driver": DRIVER, "parameters": {"mode": "fast", "limit": None}}}]


def statuses(cluster):
    return {each["metadata"]["name"]: each["status"] for each in cluster.list("resourceclaims")}


def allocated(cluster):
    return {name for name, status in statuses(cluster).items() if "allocation" in status}


def assert_nothing_is_given_twice(cluster):
    sizes = {
        (each["spec"]["pool"]["name"], device["name"]): device["capacity"]["memory"]["value"]
        for each in cluster.list("resourceslices")
        for device in each["spec"]["devices"]
    }
    used = Counter()
    for status in statuses(cluster).values():
        for result in status["allocation"]["devices"]["results"] if "allocation" in status else ():
            size = sizes[device := (result["pool"], result["device"])]
            used[device] += parse_amount("", result.get("consumedCapacity", {}).get("memory", size))
            assert used[device] <= parse_amount("", size), f"{device} is given out twice"


def verdicts(cluster, names):
    """Wait until each pod is bound or has been refused for its devices. True stands for bound."""

    def verdict(found):
        if "nodeName" in found["spec"]:
            return True
        (message,) = [c.get("message", "") for c in found["status"]["conditions"]]
        assert re.search("cannot allocate all claims|without (free|the) devices", message), message
        return False

    def decided():
        pods = cluster.pods()
        return {name: verdict(pods[name]) for name in names}

    return eventually(decided)


def random_case(random, name):
    """Give a node's devices and a claim template, clear of three faults of kube-scheduler 1.34.3.

    It checks a capacity against the wrong device of a slice, crashes on a count of shares, and
    gives up where `All` meets a constraint.
    """
    shared, constrained = random.random() < 0.35, random.random() < 0.4
    alike = shared or random.random() < 0.3
    sizes = random.sample(["40Gi", "80Gi"], 1 if alike else 2)
    policy = {"default": "20Gi", "validRange": {"min": "10Gi", "step": "10Gi"}}
    policed = {"requestPolicy": policy} if shared and random.random() < 0.5 else {}
    gpus = [
        gpu(
            index,
            shared=shared,
            model=random.choice("aab"),
            island=random.randint(0, 1),
            firmware={"version": random.choice(["1.2.0", "1.10.0"])},
        )
        | {"capacity": {"memory": {"value": random.choice(sizes), **policed}}}
        for index in range(random.randint(2, 3 if shared else 6))
    ]

    def exact():
        count = 1 if shared else random.choice([1, 1, 2, 3, 1 if constrained else None])
        sized = alike and random.random() < 0.8
        capacity = {"memory": random.choice(["5Gi", "25Gi", "50Gi"])} if sized else None
        return request(count, *random.sample(SELECTORS, random.randint(0, 2)), capacity=capacity)

    count = random.randint(1, 2)
    requests = [[exact(), exact()] if random.random() < 0.3 else exact() for _ in range(count)]
    constraints = [{"matchAttribute": f"{DRIVER}/island"}] * constrained
    return gpus, claim_template(name, *requests, constraints=constraints, config=CONFIG)


def slices(name, gpus):
    """kube-scheduler judges any share by what is left of the first device in its slice."""
    if not gpus[0].get("allowMultipleAllocations"):
        return [resource_slice(name, gpus)]
    return [resource_slice(f"{name}-{each['name']}", [each], nodeName=name) for each in gpus]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_same_for_placements_are_met_as_under_kube_scheduler(
    cluster, operator, kube_scheduler, seed
):
    """Each case has a node for each scheduler, whose first device the other may have taken."""
    random, cases, schedulers = Random(seed), range(30), (VOLCANO_PY, KUBE_SCHEDULER)
    first = claim_template("first", request(1, f"{OWN}.index == 0", capacity={"memory": "20Gi"}))
    world, residents, questions = [device_class(config=CONFIG), first], [], []
    for case in cases:
        (gpus, template), crowded = random_case(random, f"case-{case}"), random.random() < 0.5
        world.append(template)
        for asker, other in (schedulers, schedulers[::-1]):
            name = f"{asker}-{case}"
            here = {"cpu": 1, "nodeSelector": {"kubernetes.io/hostname": name}}
            world += [node(name), *slices(name, gpus)]
            resident = pod(f"on-{name}", scheduler=other, **here, **using(template="first"))
            residents += [resident] * crowded
            questions.append(pod(name, scheduler=asker, **here, **using(template=f"case-{case}")))
    cluster.create_all(world)
    cluster.create_all(residents)
    eventually(lambda: len(cluster.bound()), len(residents))

    cluster.create_all(questions)

    def answers():
        found = verdicts(cluster, [question["metadata"]["name"] for question in questions])
        ours, theirs = ([found[f"{each}-{case}"] for case in cases] for each in schedulers)
        assert not [(case, ours[case]) for case in cases if ours[case] != theirs[case]]
        return ours

    assert 5 < sum(eventually(answers)) < 25
    assert_nothing_is_given_twice(cluster)


def test_both_schedulers_write_the_same_and_join_each_others_claims(
    cluster, operator, kube_scheduler
):
    names = (VOLCANO_PY, KUBE_SCHEDULER)
    cluster.create(device_class(config=CONFIG))
    for name in names:
        asked = request(1, f'{OWN}.home == "{name}"', capacity={"memory": "16Gi"})
        cluster.create(node(name), gpu_slice(name, 1, shared=True, home=name))
        cluster.create(claim(name, asked, config=CONFIG), pod(name, scheduler=name, **using(name)))
    eventually(cluster.bound, {name: name for name in names})

    def written(name):
        found = cluster.get("resourceclaim", name)
        allocation = found["status"]["allocation"]
        assert allocation["devices"]["results"][0].pop("shareID")
        return str([found["metadata"]["finalizers"], allocation]).replace(name, "NAME")

    assert written(VOLCANO_PY) == written(KUBE_SCHEDULER)
    for name, other in (names, names[::-1]):
        cluster.add_pod(f"beside-{name}", scheduler=other, **using(name))
    eventually(cluster.bound, {pod: name for name in names for pod in (name, f"beside-{name}")})
    assert [len(status["reservedFor"]) for status in statuses(cluster).values()] == [2, 2]

    cluster.finish(*cluster.pods())
    eventually(lambda: allocated(cluster), set())


def test_pods_that_share_a_claim_do_not_void_each_others_writes(cluster, start_operator):
    def conflicts():
        series = cluster.api.run(cluster.api.client.request("GET", "/metrics")).decode()
        start = 'apiserver_request_total{code="409"'
        return sum(
            int(each.split()[-1])
            for each in series.splitlines()
            if each.startswith(start) and '"resourceclaims"' in each
        )

    cluster.create(device_class(), node("n"), gpu_slice("n", 1), claim("shared"))
    cluster.create_all(pod(f"pod-{n}", cpu="100m", **using("shared")) for n in range(40))
    before = conflicts()
    start_operator()
    eventually(lambda: len(cluster.bound()), 40)
    assert len(statuses(cluster)["shared"]["reservedFor"]) == 40
    assert conflicts() - before < 40


def refuse(cluster, resource, operation, names, probe):
    """Have the API server refuse a write to these objects, and wait until `probe` meets that."""
    typed = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "refusal"}}
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": [operation]}
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"resources": [resource]}]},
        "validations": [{"expression": f"!(request.name in {names})", "message": "not today"}],
    }
    binding = {"policyName": "refusal", "validationActions": ["Deny"]}
    cluster.create(
        typed | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
        typed | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    )

    def refused():
        try:
            probe()
        except ApiError as error:
            return "not today" in str(error)

    eventually(refused)


def add_job(cluster):
    cluster.create(device_class(), (gpu_slice(name, 2) for name in cluster.add_nodes(2, cpu=8)))
    group, *pods = gang("job", 2, cpu=4)
    for each in pods:
        name = each["metadata"]["name"]
        cluster.create(claim(name, request(2)), each | {"spec": each["spec"] | using(name)})
    cluster.create(group)


def test_a_gang_whose_claim_cannot_be_written_binds_nothing_and_keeps_nothing(
    cluster, start_operator
):
    add_job(cluster)

    def probe():
        cluster.patch("resourceclaim", "job-1", {"status": {}}, subresource="status")

    refuse(cluster, "resourceclaims/status", "UPDATE", ["job-1"], probe)
    start_operator()

    def undone():
        assert "not today" in cluster.condition("pod", "job-0", "PodScheduled")["message"]
        claims = cluster.list("resourceclaims")
        return not any(each["status"] or each["metadata"].get("finalizers") for each in claims)

    eventually(undone)
    assert not cluster.bound()
    cluster.delete("validatingadmissionpolicybinding", "refusal")
    eventually(cluster.running, {"job-0", "job-1"})


def test_a_kill_between_allocating_and_binding_leaks_no_device(cluster, start_operator):
    add_job(cluster)
    cluster.add_pod("probe", scheduler="none")

    def probe():
        binding = {"metadata": {"name": "probe"}, "target": {"name": "node-0"}}
        path = cluster.path("pod", "probe", subresource="binding")
        cluster.api.request("POST", path, binding, params={"dryRun": "All"})

    refuse(cluster, "pods/binding", "CREATE", ["probe", "job-0", "job-1"], probe)
    operator = start_operator()

    def killed_holding_both():
        operator.freeze()
        held = allocated(cluster) == {"job-0", "job-1"}
        operator.kill() if held else operator.thaw()
        return held

    eventually(killed_holding_both)
    cluster.delete("validatingadmissionpolicybinding", "refusal")
    assert FINALIZER in cluster.get("resourceclaim", "job-0")["metadata"]["finalizers"]
    # The gang no longer fits, and another pod wants devices that it was given.
    cluster.add_pod("intruder", cpu=8, scheduler="none", nodeName="node-1")
    cluster.create(claim("rival", request(2)), pod("rival", cpu=1, **using("rival")))

    start_operator(config=DEFAULT_CONFIG.replace("enqueue, ", ""))  # Or the gang's quota bars it.
    eventually(lambda: (allocated(cluster), *cluster.bound()), ({"rival"}, "intruder", "rival"))
    assert_nothing_is_given_twice(cluster)
    cluster.finish("intruder", "rival")
    eventually(cluster.running, {"job-0", "job-1"})
    assert_nothing_is_given_twice(cluster)


def test_training_takes_back_the_gpus_that_inference_borrowed(cluster, start_operator):
    start_operator(config=(EXAMPLE / "scheduler.conf").read_text())
    cluster.create(gpu_slice(name, 8, shared=True) for name in cluster.add_nodes(2))
    cluster.create((EXAMPLE / "pool.yaml").read_text(), (EXAMPLE / "inference.yaml").read_text())
    eventually(lambda: len(cluster.running()), 24)

    cluster.create((EXAMPLE / "training.yaml").read_text())

    eventually(lambda: len(cluster.running(labels="app=train")), 2)
    key = "memory.deviceclass/inference"
    eventually(lambda: cluster.get("queue", "inference")["status"]["allocated"][key], "640Gi")
    assert_nothing_is_given_twice(cluster)


@pytest.mark.long
def test_a_cluster_without_the_api_schedules_as_before_and_may_gain_it(cluster, start_operator):
    server = cluster.sandbox.api_server
    server.command.append("--runtime-config=resource.k8s.io/v1=false")
    try:
        server.restart()
        with pytest.raises(ApiError):
            cluster.list("resourceclaims")
        operator = start_operator("--watch-timeout=2")
        cluster.create(node("n"), gang("job", 2, cpu=1), pod("claimant", cpu=1, **using("gpu")))
        eventually(cluster.bound, {"job-0": "n", "job-1": "n"})
        eventually(lambda: "waiting for ResourceClaim" in str(cluster.get("pod", "claimant")))
        assert "resource.k8s.io" not in operator.log
        operator.freeze()  # An API server that is starting refuses it, for want of its roles.
    finally:
        server.command.pop()
        server.restart()
    operator.thaw()
    cluster.create(device_class(), gpu_slice("n", 1), claim("gpu"))
    eventually(lambda: "claimant" in cluster.bound())
