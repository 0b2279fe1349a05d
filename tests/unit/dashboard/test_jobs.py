"""What the dashboard says of a job, and does to it, is what the command line would."""

import asyncio
from contextlib import nullcontext

import pytest

from tests.unit.support.explaining import snapshot_of
from tests.unit.support.sim import NAMESPACE, Sim
from volcano_py.api.base import Object
from volcano_py.api.builtin import DEPLOYMENT, WORKLOADS
from volcano_py.api.foreign_jobs import FOREIGN_JOBS
from volcano_py.api.job import JOB
from volcano_py.api.kinds import Change, Kind
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.dashboard import controls, questions
from volcano_py.dashboard.owners import BATCH_JOB, owner_of
from volcano_py.dashboard.picture import Picture
from volcano_py.dashboard.roles import RoleLeases
from volcano_py.dashboard.source import WatchedCluster
from volcano_py.dashboard.views.context import Forbidden
from volcano_py.kube.client import ApiError
from volcano_py.sandbox import manifests

METADATA = {"namespace": NAMESPACE, "name": "train", "uid": "uid-of-train"}


class FakeUser:
    """Has every right but those on the kinds in `barred`, and is its own client."""

    def __init__(self, barred=()):
        self.barred, self.deleted = barred, []

    async def may(self, right):
        return right.kind not in self.barred

    def client(self):
        return nullcontext(self)

    async def delete(self, path, uid, **options):
        self.deleted.append(path)


def only_work(source):
    (work,) = Picture(source).work.values()
    return work


def actions(source, **rights):
    return asyncio.run(controls.job_actions(FakeUser(**rights), source, only_work(source)))


def with_job(kind, **fields):
    """A source with one Job, which has a PodGroup and no pods."""
    source = WatchedCluster(snapshot_of(Sim()), "")
    owner = kind.as_controller(METADATA["name"], METADATA["uid"])
    name = f"podgroup-{METADATA['uid']}"
    metadata = {"namespace": NAMESPACE, "name": name, "ownerReferences": [owner]}
    group = POD_GROUP.model.model_validate({"metadata": metadata, "spec": {"minMember": 1}})
    source.apply(Change(POD_GROUP, group.metadata.key, group))
    job = kind.model.model_validate({"metadata": METADATA, **fields})
    source.owners["train"] = owner_of(job, source.cluster.scheduler_names)
    return source


def volcano_job(queue="default", **state):
    spec = {"queue": queue, "tasks": [{"name": "worker", "replicas": 1, "template": {}}]}
    return with_job(JOB, spec=spec, status={"state": state})


def test_a_suspended_job_that_keeps_its_podgroup_is_explained_as_suspended():
    template = {"spec": {"schedulerName": "volcano"}}
    source = with_job(BATCH_JOB, spec={"suspend": True, "template": template})
    assert questions.explain(source, only_work(source)).reason == "it is suspended"


def test_refused_pods_are_the_reason_in_any_phase():
    source = volcano_job(phase="Restarting", reason="FailedCreate", message="exceeded quota")
    source.client = object()  # Only a live cluster has Jobs.
    assert questions.explain(source, only_work(source)).reason == "exceeded quota"


@pytest.mark.parametrize(("reason", "state"), [("", "Suspended"), ("PodFailed", "Aborted")])
def test_only_a_job_that_a_command_aborted_is_suspended_and_both_can_be_resumed(reason, state):
    source = volcano_job(phase="Aborted", reason=reason)
    assert only_work(source).state == state
    assert actions(source) == ["resume", "delete"]


def test_a_job_without_a_gang_spells_its_namespace_queue_as_a_gang_does():
    assert volcano_job("namespace/dev", phase="Aborted").owners["train"].queue == f"{NAMESPACE}/dev"


def test_a_podgroup_made_by_hand_is_deleted_with_its_pods_by_one_who_may_delete_both():
    sim, user = Sim(), FakeUser()
    sim.add_gang("pair", 2)
    work = only_work(source := WatchedCluster(snapshot_of(sim), ""))
    order = controls.ControlRequest(action="delete", uid=work.uid)
    with pytest.raises(Forbidden):
        asyncio.run(controls.control_job(FakeUser(barred=[POD]), source, work, order))
    asyncio.run(controls.control_job(user, source, work, order))
    pods = [POD.path(NAMESPACE, f"pair-{index}") for index in range(2)]
    assert user.deleted == [POD_GROUP.path(NAMESPACE, "pair"), *pods]


def test_a_podgroup_whose_pods_would_be_replaced_cannot_be_deleted():
    sim = Sim()
    sim.add_gang("pair", 2)
    sim.patch(POD, "pair-0", metadata={"ownerReferences": [BATCH_JOB.as_controller("j", "j")]})
    source = WatchedCluster(snapshot_of(sim), "")
    assert (only_work(source).kind, actions(source)) == ("PodGroup", [])


JOB_SET = FOREIGN_JOBS["jobset.x-k8s.io", "JobSet"].kind
CRON_JOB = Kind("batch/v1", "CronJob", "cronjobs", Object)
ROLLOUT = Kind("argoproj.io/v1alpha1", "Rollout", "rollouts", Object)
JOBS, REPLICA_SETS, STATEFUL_SETS, _ = WORKLOADS


def with_workload(kind, above):
    """A source with the workload `train` and its pod. Its controller, if any, is `top`."""
    source = WatchedCluster(snapshot_of(Sim()), "")
    owners = [above.as_controller("top", "uid-of-top")] if above else []
    pod = manifests.pod("train-0", namespace=NAMESPACE)
    pod["metadata"]["ownerReferences"] = [kind.as_controller("train", METADATA["uid"])]
    for each, body in ((kind, {"metadata": METADATA | {"ownerReferences": owners}}), (POD, pod)):
        seen = each.model.model_validate(body)
        source.apply(Change(each, seen.metadata.key, seen))
    return source


@pytest.mark.parametrize(
    ("kind", "above", "deleted"),
    [
        (REPLICA_SETS, DEPLOYMENT, DEPLOYMENT.path(NAMESPACE, "top")),
        (REPLICA_SETS, None, REPLICA_SETS.path(NAMESPACE, "train")),
        (STATEFUL_SETS, None, STATEFUL_SETS.path(NAMESPACE, "train")),
        (JOBS, JOB_SET, JOB_SET.path(NAMESPACE, "top")),
        (JOBS, CRON_JOB, JOBS.path(NAMESPACE, "train")),
    ],
)
def test_a_workload_is_deleted_through_the_owner_that_would_replace_it(kind, above, deleted):
    source, user = with_workload(kind, above), FakeUser()
    work = only_work(source)
    order = controls.ControlRequest(
        action="delete", uid=controls.target_of(source, work).metadata.uid
    )
    asyncio.run(controls.control_job(user, source, work, order))
    assert user.deleted == [deleted]


def test_a_replica_set_has_a_button_only_if_its_owner_can_be_deleted():
    assert actions(with_workload(REPLICA_SETS, DEPLOYMENT)) == ["delete"]
    assert actions(with_workload(REPLICA_SETS, DEPLOYMENT), barred=[DEPLOYMENT]) == []
    assert actions(with_workload(REPLICA_SETS, ROLLOUT)) == []


def test_a_job_that_names_a_further_name_of_the_scheduler_is_known():
    spec = {"suspend": True, "template": {"spec": {"schedulerName": "gpu-pool"}}}
    job = BATCH_JOB.model.model_validate({"metadata": METADATA, "spec": spec})
    assert owner_of(job, ["gpu-pool"]).state == "Suspended"
    assert owner_of(job, ["volcano"]) is None


class LeaseServer:
    def __init__(self, error=None):
        self.error, self.requests = error, 0

    async def items(self, kind, **options):
        self.requests += 1
        if self.error:
            raise self.error
        return [{"metadata": {"name": "volcano-py-batch"}, "spec": {}}]


def warnings_of_ten_viewers(server):
    async def ask():
        roles = RoleLeases(server)
        return [await roles.stopped() for _ in range(10)]

    return asyncio.run(ask())


def test_a_stopped_role_is_found_with_one_request_for_all_viewers():
    server = LeaseServer()
    for (warning,) in warnings_of_ten_viewers(server):
        assert warning.startswith("The role batch is not running")
    assert server.requests == 1


@pytest.mark.parametrize("status", [403, 503])
def test_leases_that_cannot_be_read_give_no_warning(status):
    assert not any(warnings_of_ten_viewers(LeaseServer(ApiError(status, "no"))))
