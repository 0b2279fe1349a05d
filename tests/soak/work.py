"""The kinds of work. All of it fits the idle cluster and ends by itself, but for `residents`."""

from tests import storage_manifests
from tests.e2e.harness import GPU, KUBE_SCHEDULER, RUN_SECONDS, STOP_SECONDS, gang, pod
from tests.job_manifests import cron_job, job, job_flow, job_template, on, partitions, step, task
from tests.soak.checker.picture import MODEL, NEVER_FITS
from tests.soak.world import AGENT_POOL, LEAF_QUEUES, PRIORITIES, SPENT_QUEUE, STORAGE_CLASS
from tests.vgpu_cards import limits
from volcano_py.api import keys
from volcano_py.sandbox.devices import using

_QUEUES = (*LEAF_QUEUES, "namespace/team")


def _hard(tier):
    return {"mode": "hard", "highestTierAllowed": tier}


def _lifetime(random):
    return {RUN_SECONDS: str(random.randint(2, 7)), STOP_SECONDS: str(random.choice([0, 1, 2]))}


def _job(name, random, replicas, gpus, *, each_pod=None, each_task=None, notes=(), **spec):
    annotations = _lifetime(random) | dict(notes)
    if random.random() < 0.15:
        annotations[keys.PREEMPTABLE] = "false"
    if random.random() < 0.3:
        annotations[keys.CHECKPOINTS_ON_TERMINATION] = "true"
    resources = {"requests": {"cpu": "1"}, "limits": {GPU: str(gpus)} if gpus else {}}
    worker = task(
        replicas=replicas,
        container={"resources": resources},
        pod=each_pod,
        annotations=annotations,
        **(each_task or {}),
    )
    restarts_on = random.choice([["PodFailed"], ["PodFailed", "PodEvicted"]])
    return job(
        worker,
        name=name,
        queue=random.choice(_QUEUES),
        priorityClassName=random.choice(list(PRIORITIES)),
        policies=[on(event, "RestartJob") for event in restarts_on],
        maxRetry=1000,
        **spec,
    )


def plain_gang(name, random):
    plugins = random.choice([{}, {"env": [], "svc": []}])
    replicas, gpus = random.randint(2, 5), random.choice([1, 2, 4])
    return _job(name, random, replicas, gpus, plugins=plugins, runningEstimate="10s")


def elastic_gang(name, random):
    return _job(name, random, 5, 2, each_task={"minAvailable": 2}, minAvailable=2)


def gang_in_a_rack(name, random):
    replicas, gpus = random.choice([(2, 8), (3, 8), (4, 4), (4, 2)])
    return _job(name, random, replicas, gpus, networkTopology=_hard(1))


def partitioned_gang(name, random):
    policy = {"partitionPolicy": partitions(2, 2, networkTopology=_hard(1))}
    return _job(name, random, 4, 4, each_task=policy, networkTopology=_hard(2))


def gang_with_devices(name, random):
    claim = using(template=random.choice(["two-devices", "half-a-device"]))
    return _job(name, random, random.randint(1, 3), 0, each_pod=claim)


def gang_with_volumes(name, random):
    return _job(name, random, 2, 2, each_pod=storage_manifests.scratch(STORAGE_CLASS))


def batch_job(name, random):
    """Protected, since Kubernetes waits longer and longer to replace a Job's failed pods."""
    queue = {keys.QUEUE_NAME: random.choice(_QUEUES), keys.PREEMPTABLE: "false"}
    annotations = _lifetime(random) | queue | {"soak/min-member": "3"}
    template = _template(pod("", cpu=1, gpus=2, annotations=annotations))
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "annotations": {keys.GROUP_MIN_MEMBER: "3"}},
        "spec": {"parallelism": 3, "completions": 3, "backoffLimit": 1000, "template": template},
    }


def single_pod(name, random):
    annotations = _lifetime(random) | {keys.QUEUE_NAME: random.choice(_QUEUES)}
    priority = random.choice(list(PRIORITIES))
    gpus = random.choice([0, 1, 1, 4])
    return pod(
        name, cpu=min(gpus, 1), gpus=gpus, annotations=annotations, priorityClassName=priority
    )


def agent_pod(name, random):
    scheduler = keys.AGENT_SCHEDULER_NAMES[0]
    return pod(name, cpu=1, scheduler=scheduler, annotations=_lifetime(random), **AGENT_POOL)


def foreign_pod(name, random):
    """Of the lowest priority: a tempting victim, which evicts nobody."""
    options = {"scheduler": KUBE_SCHEDULER, "priorityClassName": "soak-low"}
    return pod(name, cpu=1, gpus=1, annotations=_lifetime(random), **options)


def gang_with_a_spare(name, random):
    spare = {"annotations": {keys.SPARE_NODES: "1"}}
    return _job(name, random, 2, 8, networkTopology=_hard(1), metadata=spare)


def overrunning_gang(name, random):
    """Only its time limit ends it."""
    return _job(name, random, 2, 2, notes={RUN_SECONDS: "100000", keys.MAX_RUN_TIME: "3s"})


def vgpu_pod(name, random):
    asked = limits(random.choice([1, 2]), random.choice([6000, 10000]), random.choice([None, 60]))
    annotations = _lifetime(random) | {keys.QUEUE_NAME: random.choice(_QUEUES)}
    return pod(name, resources=asked, annotations=annotations)


def scheduled_job(name, random):
    """`Users` makes this year's slot due."""
    spec = _job(name, random, 2, 1)["spec"]
    options = {"schedule": "@yearly", "successfulJobsHistoryLimit": 0}
    return cron_job(*spec.pop("tasks"), name=name, job_spec=spec, **options)


def flow(name, _):
    return job_flow(step("prepare"), step("train", "prepare"), name=name)


def flow_templates(random):
    for name in ("prepare", "train"):
        spec = _job(name, random, 2, 1, notes={RUN_SECONDS: "1"})["spec"]
        yield job_template(name, *spec.pop("tasks"), **spec)


def odd_pod(name, random):
    """The API server accepts it, but it can never start."""
    oddity = random.choice(
        [
            {"annotations": {keys.MAX_RUN_TIME: "9" * 400}},
            {"annotations": {keys.QUEUE_NAME: "namespace/../\n"}},
            {"group": "%2F?x#y"},
            {"resources": {"example.com/odd": "8Ei"}},
            storage_manifests.mounting("../../x"),
        ]
    )
    return pod(name, labels={NEVER_FITS: "true"}, **oddity)


def beyond_its_budget():
    return gang("beyond-its-budget", 1, queue=SPENT_QUEUE, gpus=1, labels={NEVER_FITS: "true"})


NEW_KINDS = (gang_with_a_spare, overrunning_gang, vgpu_pod, vgpu_pod, scheduled_job, flow)
"""Those that release 0.1.0 did not know."""
KINDS = (
    *(plain_gang, elastic_gang, gang_in_a_rack, partitioned_gang, gang_with_devices),
    *(gang_with_volumes, batch_job, single_pod, agent_pod, foreign_pod),
    *(gang_in_a_rack, gang_with_devices, single_pod, agent_pod),
)


def residents():
    """A service that must stay up, and gangs that must never start, each for another reason."""
    app = {"matchLabels": {"app": "serve"}}
    annotations = {keys.QUEUE_NAME: "serving"}
    server = pod(
        "",
        cpu=1,
        gpus=1,
        labels=app["matchLabels"],
        annotations=annotations,
        restartPolicy="Always",
        nodeSelector={MODEL: "H100"},  # So that it never splits the last whole rack.
    )
    hopeless = {"gpus": 8, "labels": {NEVER_FITS: "true"}, "priorityClassName": "soak-high"}
    urgent = {"priorityClassName": "soak-high"}
    return [
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "serve"}}
        | {"spec": {"replicas": 2, "selector": app, "template": _template(server)}},
        {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "serve"}}
        | {"spec": {"maxUnavailable": 1, "selector": app}},
        *gang(
            "beyond-a-rack",
            4,
            queue="vision",
            group_spec=urgent | {"networkTopology": _hard(1)},
            **hopeless,
        ),
        *gang("beyond-its-queue", 4, queue="speech", group_spec=urgent, **hopeless),
        *gang("beyond-the-cluster", 10, group_spec=urgent, **hopeless),
        *gang("short-of-a-member", 2, min_member=3, queue="vision", group_spec=urgent, **hopeless),
    ]


def _template(manifest):
    metadata = {field: manifest["metadata"][field] for field in ("labels", "annotations")}
    return {"metadata": metadata, "spec": manifest["spec"]}
