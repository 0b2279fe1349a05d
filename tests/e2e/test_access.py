"""Users with few rights cannot borrow the controllers'. RBAC and policies are the chart's."""

import contextlib
import time

import pytest

from tests.e2e.harness import ApiError, eventually
from tests.e2e.harness.chart import NAMESPACE, RELEASE, render
from tests.e2e.harness.shared_operator import operator, shared_operator  # noqa: F401
from tests.job_manifests import job, task
from volcano_py.api.base import Object
from volcano_py.api.command import COMMAND
from volcano_py.api.job import JOB
from volcano_py.api.namespace_queue import NAMESPACE_QUEUE
from volcano_py.api.queue import QUEUE
from volcano_py.kube.client import MERGE_PATCH
from volcano_py.sandbox.api import Api

RBAC = "rbac.authorization.k8s.io"
NOT_ALLOWED = "needs the right to patch or update its target"
CONFIG_MAP = f"{RELEASE}-controller-configmap"


@pytest.fixture(scope="module")
def chart():
    return render()


@pytest.fixture
def user(cluster, accounts):
    """The API as a ServiceAccount sees it that has no rights yet."""
    token = cluster.sandbox.service_account_token(cluster.namespace, "default")
    kubeconfig = cluster.sandbox.write_kubeconfig("user", token, namespace=cluster.namespace)
    with contextlib.closing(Api(kubeconfig)) as api:
        yield api


def grant(cluster, role, namespace=None):
    """Bind a ClusterRole to the user: in one namespace, or everywhere."""
    metadata = {"name": f"{cluster.namespace}-{role}", "namespace": namespace or ""}
    binding = {
        "apiVersion": f"{RBAC}/v1",
        "kind": "RoleBinding" if namespace else "ClusterRoleBinding",
        "metadata": metadata,
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "namespace": cluster.namespace, "name": "default"}],
    }
    cluster.create(binding)
    rule = cluster.get("clusterrole", role)["rules"][-1]
    asked = {"group": rule["apiGroups"][0], "resource": rule["resources"][0]}
    asked |= {"verb": rule["verbs"][0], "name": rule.get("resourceNames", [""])[0]}
    review = {
        "user": f"system:serviceaccount:{cluster.namespace}:default",
        "resourceAttributes": asked | {"namespace": namespace or ""},
    }
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    eventually(lambda: cluster.api.request("POST", path, {"spec": review})["status"]["allowed"])


def allow(cluster, verb, kind, *names, namespace=None):
    kind = cluster.api.kind(kind)
    rule = {"apiGroups": [kind.group], "resources": [kind.plural], "verbs": verb.split(",")}
    name = f"{verb.replace(',', '-')}-{kind.plural}"
    role = {"metadata": {"name": name}, "rules": [rule | {"resourceNames": names}]}
    cluster.create({"apiVersion": f"{RBAC}/v1", "kind": "ClusterRole"} | role)
    grant(cluster, name, namespace)


def add_policy(cluster, chart, name):
    """Give the second in which it was bound."""
    cluster.create(chart["ValidatingAdmissionPolicy", f"{RELEASE}-{name}"])
    binding = cluster.create(chart["ValidatingAdmissionPolicyBinding", f"{RELEASE}-{name}"])
    return Object(**binding).metadata.created


def command(action, kind, target, namespace, uid=""):
    return {
        "apiVersion": COMMAND.api_version,
        "kind": COMMAND.name,
        "metadata": {"generateName": "command-", "namespace": namespace},
        "action": action,
        "target": kind.as_controller(target, uid),
    }


def refusal(write, *arguments, **options):
    try:
        write(*arguments, **options)
    except ApiError as error:
        return str(error)
    return ""


def check_authors(cluster, chart, user):
    """Turn the policy for Commands on, and wait until it works."""
    bound = add_policy(cluster, chart, "commands")
    probe = command("CloseQueue", QUEUE, "probe", cluster.namespace)
    assert NOT_ALLOWED in eventually(lambda: refusal(user.create, probe, dryRun="All"))
    eventually(lambda: time.time() > bound + 1)


def state(cluster, queue):
    return cluster.get("queue", queue)["status"]["state"]


def test_a_command_is_accepted_only_from_one_who_may_change_its_target(cluster, chart, user):
    """No volcano-py process runs here, so the webhook has no part in it."""
    mine, other = cluster.namespace, cluster.add_namespace()
    grant(cluster, f"{RELEASE}-edit", mine)
    allow(cluster, "create,patch", COMMAND)
    allow(cluster, "patch", QUEUE, "ours")
    allow(cluster, "update", QUEUE, namespace=mine)  # A RoleBinding gives no right to a Queue.
    check_authors(cluster, chart, user)

    for forbidden in (
        command("CloseQueue", QUEUE, "theirs", mine),
        command("CloseQueue", QUEUE, "theirs", "default"),
        command("OpenQueue", QUEUE, "", mine),
        command("CloseQueue", NAMESPACE_QUEUE, "team", mine),
        command("AbortJob", JOB, "train", other),
    ):
        assert NOT_ALLOWED in refusal(user.create, forbidden), forbidden
    user.create(command("CloseQueue", QUEUE, "ours", mine))

    own = user.create(command("AbortJob", JOB, "train", mine))
    admins = cluster.create(command("CloseQueue", QUEUE, "theirs", mine))
    for stored, edit in (
        (own, {"action": "CloseQueue", "target": admins["target"]}),
        (admins, {"action": "OpenQueue"}),
        (admins, {"metadata": {"labels": {"runs": "last"}}}),
    ):
        path = COMMAND.path(mine, stored["metadata"]["name"])
        assert NOT_ALLOWED in refusal(user.request, "PATCH", path, edit, content_type=MERGE_PATCH)


def test_a_queue_obeys_checked_commands_and_no_others(cluster, chart, user, operator):  # noqa: F811
    mine = cluster.namespace
    for name in ("theirs", "ours", "by-admin"):
        cluster.add_queue(name)
    grant(cluster, f"{RELEASE}-edit", mine)
    allow(cluster, "patch", QUEUE, "ours")
    user.create(command("CloseQueue", QUEUE, "theirs", mine))
    eventually(lambda: len(cluster.events(reason="CommandRefused")), 1)

    operator.freeze()
    try:
        user.create(command("CloseQueue", QUEUE, "theirs", mine))  # Older than the policy.
        check_authors(cluster, chart, user)
    finally:
        operator.thaw()
    user.create(command("CloseQueue", QUEUE, "ours", mine))
    cluster.cli("queue", "close", "by-admin")

    eventually(lambda: [state(cluster, name) for name in ("ours", "by-admin")], ["Closed"] * 2)
    eventually(lambda: len(cluster.events(reason="CommandRefused")), 2)
    assert state(cluster, "theirs") == "Open"


def test_an_outsiders_group_does_not_keep_a_queue_from_closing(cluster, operator):  # noqa: F811
    cluster.add_queue("private", allowedNamespaces=["theirs"])
    cluster.add_gang("squatter", 1, queue="private", cpu=1)
    eventually(lambda: cluster.condition("pod", "squatter-0", "PodScheduled"))

    cluster.create(command("CloseQueue", QUEUE, "private", "default"))

    eventually(lambda: state(cluster, "private"), "Closed")


def test_a_job_and_its_commands_stay_in_their_namespace(cluster, user, operator):  # noqa: F811
    mine, other = cluster.namespace, cluster.add_namespace()
    cluster.add_nodes(1)
    theirs = cluster.create(job(metadata={"namespace": other}))
    grant(cluster, f"{RELEASE}-edit", mine)
    uid, worker = theirs["metadata"]["uid"], task()
    owner = JOB.as_controller("train", uid)
    worker["template"]["metadata"] = {"namespace": other, "name": "x", "ownerReferences": [owner]}
    own = user.create(job(worker, name="own", metadata={"namespace": mine}))
    for target in ("train", f"{other}/train", f"../../{other}/jobs/train"):
        user.create(command("TerminateJob", JOB, target, mine, uid))
    climbing = [{"mountPath": "/data", "volumeClaimName": f"../../{other}/secrets/key"}]
    thief = job(name="thief", metadata={"namespace": mine}, volumes=climbing)

    assert "volumeClaimName" in refusal(user.create, thief)
    eventually(lambda: cluster.names("commands"), set())
    eventually(cluster.running, {"own-worker-0"})
    eventually(lambda: cluster.get("vcjob", "train", other)["status"]["state"]["phase"], "Running")
    owners = cluster.get("pod", "own-worker-0")["metadata"]["ownerReferences"]
    assert [owner["uid"] for owner in owners] == [own["metadata"]["uid"]]
    assert cluster.names("pod", namespace=other) == {"train-worker-0"}


def test_a_job_never_changes_or_deletes_what_it_does_not_own(cluster, user, operator):  # noqa: F811
    mine = cluster.namespace
    cluster.add_nodes(1)
    grant(cluster, f"{RELEASE}-edit", mine)
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    theirs = [
        ("v1", "Secret", "a-ssh", {"stringData": {"id_rsa": "theirs"}}),
        ("v1", "ConfigMap", "b-svc", {"data": {"worker.host": "theirs"}}),
        ("v1", "Service", "c", {"spec": {"ports": [{"port": 80}]}}),
        ("networking.k8s.io/v1", "NetworkPolicy", "c", {"spec": {"podSelector": {}}}),
        ("v1", "PersistentVolumeClaim", "c-pvc-0123456789ab", {"spec": claim}),
        ("v1", "Pod", "d-worker-0", {"spec": task()["template"]["spec"]}),
    ]
    for version, kind, name, content in theirs:
        cluster.create({"apiVersion": version, "kind": kind, "metadata": {"name": name}} | content)

    def stored():
        found = [cluster.get(kind.lower(), name) for _, kind, name, _ in theirs]
        kept = ("uid", "ownerReferences", "deletionTimestamp")
        return [(o.get("data"), o.get("spec"), [o["metadata"].get(k) for k in kept]) for o in found]

    before = stored()
    volume = {"mountPath": "/d", "volumeClaim": claim, "volumeClaimName": "c-pvc-0123456789ab"}
    specs = {
        "a": {"plugins": {"ssh": []}},
        "b": {"plugins": {"svc": []}},
        "c": {"plugins": {"svc": []}, "volumes": [volume]},
        "d": {},
    }
    for name, spec in specs.items():
        user.create(job(name=name, metadata={"namespace": mine}, **spec))

    def states(field):
        return [cluster.get("vcjob", name)["status"]["state"].get(field) for name in specs]

    eventually(lambda: states("reason")[:2], ["PluginError"] * 2)
    eventually(lambda: states("reason")[3], "FailedCreate")
    eventually(lambda: cluster.find("pod", "c-worker-0"))
    for name in specs:
        user.create(command("TerminateJob", JOB, name, mine))
    eventually(lambda: states("phase"), ["Terminated"] * 4)
    eventually(lambda: cluster.find("configmap", "c-svc") is None)
    assert stored() == before


def test_an_editor_of_the_discovery_config_cannot_have_a_secret_sent_out(cluster, chart, user):
    path = cluster.path("configmap", CONFIG_MAP, NAMESPACE)
    cluster.create(chart["ConfigMap", CONFIG_MAP])
    allow(cluster, "patch", "configmap", namespace=NAMESPACE)
    add_policy(cluster, chart, "discovery")

    def write(api, entry):
        text = f"networkTopologyDiscovery: [{entry}]"
        patch = {"data": {"volcano-controller.conf": text}}
        return refusal(api.request, "PATCH", f"{path}?dryRun=All", patch, content_type=MERGE_PATCH)

    def with_secret(key):
        return f"{{source: roce, credentials: {{{key}: {{name: key, namespace: bank}}}}}}"

    try:
        assert "may name a Secret" in eventually(lambda: write(user, with_secret("secretRef")))
        for key in ("secret_ref", r'"\x73ecretRef"', "!!binary c2VjcmV0UmVm"):
            assert "may name a Secret" in write(user, with_secret(key))
        assert write(user, "{source: label}") == ""
        assert write(cluster.api, with_secret("secretRef")) == ""
    finally:
        cluster.delete("configmap", CONFIG_MAP, NAMESPACE)


def test_an_editor_of_the_scheduler_config_cannot_have_a_token_sent_out(cluster, chart, user):
    name = f"{RELEASE}-scheduler-configmap"
    path = cluster.path("configmap", name, NAMESPACE)
    cluster.create(chart["ConfigMap", name])
    allow(cluster, "patch", "configmap", namespace=NAMESPACE)
    add_policy(cluster, chart, "token")

    def write(api, text, field="data"):
        patch = {"data": None} | {field: {"volcano-scheduler.conf": text}}
        return refusal(api.request, "PATCH", f"{path}?dryRun=All", patch, content_type=MERGE_PATCH)

    plain, escaped = "metrics: {bearerTokenFile: /t}", r'metrics: {"\x62earerTokenFile": /t}'
    try:
        assert "may name a token file" in eventually(lambda: write(user, plain))
        assert "may name a token file" in write(user, escaped)
        assert "may name a token file" in write(user, "e30=", "binaryData")
        assert write(user, "actions: allocate") == ""
        assert write(cluster.api, plain) == ""
    finally:
        cluster.delete("configmap", name, NAMESPACE)
