"""What a researcher sees of the line, and `volcano-py queue`, with the chart's roles."""

import json
import os
import pty
import select
import subprocess
import sys

import pytest

from tests.e2e.harness import eventually
from tests.e2e.harness.chart import RELEASE, render
from tests.e2e.harness.researcher import Researcher
from tests.unit.support.explaining import cli
from volcano_py.sandbox.manifests import GPU, gang

CONFIG = """
actions: "enqueue, allocate"
tiers:
- plugins: [{name: priority}, {name: gang}, {name: predicates}]
- plugins: [{name: capacity, enableHierarchy: true}]
"""
SUBMIT = ("--image", "busybox:1.36.1", "--gpus", "8")


@pytest.fixture(scope="module")
def chart():
    return render("--set=custom.namespace_queue_enable=true,userRoles.viewerGroups={ml:all}")


def explained(user, name):
    return json.loads(user.says("explain", name, "-o", "json"))["items"][0]


def on_a_terminal(user, awaited):
    """Run `top` until it has drawn this text, and then quit it."""
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "volcano_py", "top", "--kubeconfig", user.kubeconfig]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "200", "LINES": "30"}
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, env=environment) as top:
        drawn = b""
        try:
            while awaited.encode() not in drawn:
                assert select.select([ours], [], [], 60)[0] and len(drawn) < 1 << 20, drawn
                drawn += os.read(ours, 65536)
            os.write(ours, b"q")
            while top.poll() is None:
                if select.select([ours], [], [], 0.1)[0]:
                    os.read(ours, 65536)
        finally:
            top.kill()
            os.close(ours), os.close(theirs)
    assert top.returncode == 0


def test_a_viewer_sees_the_line_and_no_pod_of_another_tenant(cluster, start_operator, chart):
    start_operator(config=CONFIG)
    cluster.add_nodes(gpus=8)
    cluster.add_priority_class("urgent", 100)
    me, rival = Researcher(cluster, chart), Researcher(cluster, chart, cluster.add_namespace())
    rival.says("job", "submit", "resident", *SUBMIT)
    eventually(lambda: cluster.running(namespace=rival.namespace), {"resident-worker-0"})
    me.says("job", "submit", "mine", *SUBMIT)
    cluster.create(gang("by-hand", 1, gpus=8, namespace=rival.namespace))
    rival.says("job", "edit", "by-hand", "--priority", "urgent")
    eventually(lambda: explained(me, "mine")["reason"] != "the scheduler has recorded none yet")

    for command in (("queue", "list"), ("topology",)):
        assert "role viewer" in me.is_refused(*command)
    alone = me.run("top")
    assert f"{me.namespace}/mine" in alone.stdout and "role viewer" in alone.stderr
    assert explained(me, "mine")["position"] is None
    assert rival.namespace not in alone.stdout + me.says("job", "list", "-A")

    me.grant("viewer", everywhere=True)
    flags = ("mine", "-o", "json", "--kubeconfig", cluster.kubeconfig)

    def places():
        answers = explained(me, "mine"), json.loads(cli("explain", *flags).stdout)["items"][0]
        return [(answer["position"], answer["waiting"], answer["ahead"]) for answer in answers]

    eventually(places, [(2, 2, [f"{rival.namespace}/by-hand"])] * 2)
    eventually(lambda: "default Open 1 2 8" in " ".join(me.says("top").split()))
    commands = [("top",), ("queue", "list"), ("topology",), ("job", "list", "-A")]
    top, queues, topology, jobs = shown = [me.says(*command) for command in commands]
    assert top.index("by-hand") < top.index("mine")
    assert "default" in queues and "resident" in jobs
    assert topology.split()[-4:] == [GPU, "(cluster)", "1", "8"] and "FREE" not in topology
    assert not any(pod in "".join(shown) for pod in cluster.pods(namespace=rival.namespace))
    for verb in ("logs", "delete", "describe"):
        assert "forbidden" in me.is_refused("job", verb, "resident", "-n", rival.namespace)
    listing = ("get", "pods", "-n", rival.namespace, "--kubeconfig", me.kubeconfig)
    assert "Forbidden" in cluster.kubectl(*listing, check=False).stderr
    on_a_terminal(me, f"{rival.namespace}/by-hand")

    words = f"volcano-py job logs --kubeconfig {me.kubeconfig} m"
    tab = {"_VOLCANO_PY_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": "5"}
    assert cli(env=tab, prog_name="volcano-py").stdout == "plain,mine\n"
    (subject,) = chart["ClusterRoleBinding", f"{RELEASE}-viewer"]["subjects"]
    assert (subject["kind"], subject["name"]) == ("Group", "ml:all")


def test_queues_are_made_changed_and_deleted_under_one_spelling(cluster, start_operator, chart):
    gate = "--feature-gates=NamespaceQueue=true"
    start_operator(gate, config=CONFIG, webhook=["queue", "namespacequeue", "vcjob"])
    cluster.add_nodes(gpus=8)
    me, admin = Researcher(cluster, chart), Researcher(cluster, chart, cluster.add_namespace())
    admin.kubeconfig = cluster.kubeconfig
    me.grant("tenant")
    team, exp = f"{me.namespace}/team", f"{me.namespace}/exp"

    limits = ("--capability", f"{GPU}=4,cpu=32", "--allowed-namespaces", me.namespace)
    admin.says("queue", "create", "vision", *limits)
    admin.says("queue", "edit", "vision", "--capability", f"{GPU}=8,cpu=none", "--weight", "3")
    spec = cluster.get("queue", "vision")["spec"]
    assert (spec["capability"], spec["weight"]) == ({GPU: "8"}, 3)
    assert spec["allowedNamespaces"] == [me.namespace]
    assert "above the capability" in admin.is_refused(
        "queue", "edit", "vision", "--deserved", f"{GPU}=9"
    )
    assert "did you mean 'vision'" in admin.is_refused("queue", "create", "x", "--parent", "visio")
    assert "forbidden" in me.is_refused("queue", "create", "mine")

    me.says("queue", "create", team, "--parent", "vision")
    me.says("queue", "create", "exp", "-n", me.namespace, "--parent", team)
    assert [cluster.get("nq", name)["spec"]["parent"] for name in ("team", "exp")] == [
        "cluster/vision",
        "team",
    ]
    for spelling in ([exp], ["namespace/exp"], ["exp", "-n", me.namespace]):
        assert me.says("queue", "describe", *spelling).split()[:4] == [
            "Name:",
            exp,
            "Parent:",
            team,
        ]
    assert exp in me.says("queue", "list")

    eventually(lambda: me.run("job", "submit", "first", *SUBMIT, "--queue", exp).exit_code, 0)
    eventually(cluster.running, {"first-worker-0"})
    assert cluster.get("vcjob", "first")["spec"]["queue"] == "namespace/exp"
    cluster.add_gang("second", 1, gpus=8, queue=exp)  # A manifest may spell it so too.
    assert me.says("job", "list").count(f" {exp} ") == 2
    eventually(lambda: explained(me, "second")["position"], 1)
    assert explained(me, "second")["queue"] == exp

    assert f"parent of {exp}" in me.is_refused("queue", "delete", team)
    eventually(lambda: cluster.get("nq", "exp")["status"].get("running"))
    assert "still has work" in me.is_refused("queue", "delete", exp)
    me.says("job", "delete", "first")
    eventually(cluster.running, {"second-0"})
    me.says("job", "delete", "second")
    for user, name in ((me, exp), (me, team), (admin, "vision")):
        eventually(lambda user=user, name=name: user.run("queue", "delete", name).exit_code, 0)
    assert cluster.names("queue") | cluster.names("nq") == {"root", "default"}
