import json

import pytest

from tests.e2e.harness import consistently, eventually, gang, pod_group

LISTEN = "--listen-address=127.0.0.1:0"
POD_GROUPS = "podgroups.scheduling.volcano.sh"


def one_line(done):
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1, done.stderr
    return done.stderr.strip()


def test_it_makes_the_standard_queues_serves_its_names_and_logs_json(cluster, start_operator):
    operator = start_operator("--log-format=json", "--scheduler-name=a", "--scheduler-name=b")
    eventually(lambda: cluster.names("queue"), {"root", "default"})
    cluster.add_nodes(1)
    for name in ("volcano-py", "a", "b"):
        cluster.add_pod(name, scheduler=name, cpu=1)
    eventually(cluster.running, {"a", "b"})
    assert operator.get("/healthz") == (200, "ok")
    eventually(lambda: operator.metric("volcano_schedule_attempts_total", result="scheduled"), 2)
    assert operator.stop() == 0
    assert {json.loads(line)["level"] for line in operator.log.splitlines()} == {"info"}


def test_the_config_is_reloaded_and_a_bad_one_is_kept_out(cluster, start_operator):
    operator = start_operator(config="actions: allocate")
    cluster.add_nodes(1)
    cluster.add_pod("free")
    eventually(lambda: "backfill" in cluster.condition("pod", "free", "PodScheduled")["message"])
    operator.configure("actions: allocate, backfil")
    eventually(lambda: operator.metric("volcano_config_reloads_total", result="error"), 1)
    assert "did you mean 'backfill'?" in operator.log
    cluster.add_pod("sized", cpu=1)
    eventually(cluster.running, {"sized"})
    operator.configure("actions: allocate, backfill")
    eventually(cluster.running, {"sized", "free"})


def test_sigterm_leaves_no_gang_half_bound(cluster, start_operator):
    cluster.add_nodes(4)
    cluster.create_all(gang("job", 300, cpu="100m"))
    operator = start_operator()
    eventually(lambda: operator.metric("volcano_writes_total", lane="bind"))
    assert operator.stop() == 0
    assert len(cluster.bound()) == 300


def test_a_wrong_config_stops_start_up(cluster, tmp_path):
    path = tmp_path / "s.conf"
    path.write_text("actions: allocate\ntiers:\n- plugins:\n  - name: gnag\n")
    line = one_line(cluster.cli("run", LISTEN, f"--scheduler-conf={path}", check=False))
    assert f"{path}:4:5" in line
    assert line.endswith("did you mean 'gang'?")


def test_no_cluster_gets_one_line(cluster, proxy, tmp_path):
    absent = cluster.cli("run", LISTEN, f"--kubeconfig={tmp_path / 'absent'}", check=False)
    assert "no cluster" in one_line(absent)
    proxy.refuse()
    dead = cluster.sandbox.write_kubeconfig("dead.kubeconfig", "token", port=proxy.port)
    refused = cluster.cli("run", LISTEN, f"--kubeconfig={dead}", check=False)
    assert "cannot reach the API server" in one_line(refused)


def test_missing_permissions_get_one_line(cluster):
    token = cluster.kubectl("create", "token", "default").stdout.strip()
    weak = cluster.sandbox.write_kubeconfig("weak.kubeconfig", token)
    line = one_line(cluster.cli("run", LISTEN, f"--kubeconfig={weak}", check=False))
    assert "missing permission" in line
    assert "cannot list resource" in line


@pytest.fixture
def edit_pod_group_crd(cluster):
    """Replace fields of the CRD's one version until the test ends."""
    original = cluster.get("crd", POD_GROUPS)["spec"]["versions"]

    def put(versions):
        cluster.patch("crd", POD_GROUPS, {"spec": {"versions": versions}})

    yield lambda **fields: put([original[0] | fields])
    put(original)

    def strict_again():
        answer = cluster.kubectl(
            "create",
            "--dry-run=server",
            "-f-",
            input=json.dumps(pod_group("x", "many")),
            check=False,
        )
        return "must be of type integer" in answer.stderr

    eventually(strict_again)


def test_a_missing_crd_gets_one_line(cluster, edit_pod_group_crd):
    edit_pod_group_crd(served=False)
    eventually(lambda: cluster.find("pg", "") is None)
    line = one_line(cluster.cli("run", LISTEN, check=False))
    assert f"the cluster has no {POD_GROUPS}; install the CRDs" in line


def test_a_malformed_object_affects_no_other(cluster, start_operator, edit_pod_group_crd):
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    edit_pod_group_crd(schema={"openAPIV3Schema": anything})
    cluster.add_nodes(1)
    eventually(lambda: cluster.create(pod_group("listed", "many")))
    operator = start_operator()
    cluster.add_gang("watched", 1, cpu=1, group_spec={"minResources": {"cpu": "lots"}})
    cluster.add_gang("sound", 2, cpu=1)
    eventually(cluster.running, {"sound-0", "sound-1"})
    consistently(cluster.running, {"sound-0", "sound-1"})
    assert "listed: spec.minMember" in operator.log
    assert "watched: spec.minResources.cpu" in operator.log
    assert operator.metric("volcano_unreadable_objects_total") >= 2
