import json
import shutil
import subprocess
from base64 import b64decode

import pytest
from cryptography.hazmat.primitives import serialization

from tests.job_manifests import partitions, requests, stored_job, task
from volcano_py.controllers.job.group import build_group
from volcano_py.controllers.job.plugins import load_plugins, plugin_names
from volcano_py.controllers.job.pods import build_pod

INIT = {"initContainers": [{"name": "setup", "image": "busybox"}]}


def pod_of(job, task_name, index=0):
    return build_pod(job, job.spec.tasks_by_name[task_name], index, "group", load_plugins(job))


def env_of(pod, containers="containers"):
    variables = pod["spec"][containers][0].get("env", ())
    return {v["name"]: v.get("value", v.get("valueFrom")) for v in variables}


def companions_of(job, stored=None):
    companions = (c for plugin in load_plugins(job) for c in plugin.companions())
    return {(c.kind.name, c.name): c.content(stored or {}) for c in companions}


def test_a_pod_says_whose_it_is_and_the_template_is_left_alone():
    annotations = {
        "volcano.sh/preemptable": "true",
        "volcano.sh/jdb-min-available": "1",
        "volcano.sh/jdb-max-unavailable": "2",
        "note": "not inherited",
    }
    worker = task("w", 4, partitionPolicy=partitions(2, 2), pod={"hostNetwork": True})
    job = stored_job(worker, metadata={"annotations": annotations}, priorityClassName="high")

    pod = pod_of(job, "w", 3)

    identity = {"job-name": "train", "task-spec": "w", "task-index": "3", "queue-name": "default"}
    labels = identity | {"job-namespace": "ml", "partition-id": "1"}
    notes = identity | {"job-version": "0", "job-retry-count": "0", "template-uid": "train-w"}
    notes |= {"preemptable": "true", "jdb-min-available": "1"}
    assert pod["metadata"]["name"] == "train-w-3"
    assert pod["metadata"]["labels"] == {f"volcano.sh/{k}": v for k, v in labels.items()}
    assert pod["metadata"]["annotations"] == {
        "scheduling.k8s.io/group-name": "group",
        **{f"volcano.sh/{k}": v for k, v in notes.items()},
    }
    filled = [pod["spec"][key] for key in ("schedulerName", "priorityClassName", "dnsPolicy")]
    assert filled == ["volcano-py", "high", "ClusterFirstWithHostNet"]
    assert "schedulerName" not in job.spec.tasks[0].template["spec"]


def test_one_claim_at_two_paths_is_one_volume_and_skips_init_containers():
    volumes = [{"mountPath": path, "volumeClaimName": "data"} for path in ("/a", "/b")]
    spec = pod_of(stored_job(task(pod=INIT), volumes=volumes), "worker")["spec"]

    assert [v["persistentVolumeClaim"] for v in spec["volumes"]] == [{"claimName": "data"}]
    assert [m["mountPath"] for m in spec["containers"][0]["volumeMounts"]] == ["/a", "/b"]
    assert "volumeMounts" not in spec["initContainers"][0]


@pytest.mark.parametrize(
    ("minimum", "cpu"), [(1, "10"), (2, "20"), (0, "12"), (4, "22"), (6, "33")]
)
def test_min_resources_go_by_priority_with_task_minimums_first(minimum, cpu):
    low = task("low", 3, minAvailable=2, container=requests(cpu=1))
    high = task(
        "high", 3, minAvailable=1, container=requests(cpu=10), pod={"priorityClassName": "top"}
    )

    spec = build_group(stored_job(low, high, minAvailable=minimum), len)["spec"]

    assert (spec["minMember"], spec["minTaskMember"]) == (minimum or 3, {"low": 2, "high": 1})
    assert spec["minResources"]["cpu"] == spec["minResources"]["requests.cpu"] == cpu


def test_the_group_carries_partitions_topology_and_the_estimate():
    limit = {"mode": "hard", "highestTierAllowed": 1}
    policy = partitions(4, 2, minPartitions=3, networkTopology=limit)
    job = stored_job(
        task("", 8, partitionPolicy=policy), runningEstimate="2h", networkTopology=limit
    )

    group = build_group(job, len)

    assert group["metadata"]["name"] == "train-u1"
    assert group["metadata"]["annotations"] == {"volcano.sh/running-estimate": "2h"}
    assert (group["spec"]["minMember"], group["spec"]["networkTopology"]) == (6, limit)
    assert group["spec"]["subGroupPolicy"] == [
        {
            "name": "default0",
            "subGroupSize": 2,
            "minSubGroups": 3,
            "labelSelector": {"matchLabels": {"volcano.sh/task-spec": "default0"}},
            "matchLabelKeys": ["volcano.sh/partition-id"],
            "networkTopology": limit,
        }
    ]


def test_env_gives_the_index_before_the_templates_own_variables():
    own = {"env": [{"name": "SHARD", "value": "$(VC_TASK_INDEX)"}]}
    pod = pod_of(stored_job(task("w", 3, container=own, pod=INIT), plugins={"env": []}), "w", 2)

    assert list(env_of(pod)) == ["VC_TASK_INDEX", "VK_TASK_INDEX", "SHARD"]
    assert env_of(pod, "initContainers") == {"VC_TASK_INDEX": "2", "VK_TASK_INDEX": "2"}


def test_svc_publishes_hosts():
    job = stored_job(task("my-w", 2), plugins={"svc": ["--publish-not-ready-addresses"]})

    pod, companions = pod_of(job, "my-w", 1), companions_of(job)

    assert (pod["spec"]["hostname"], pod["spec"]["subdomain"]) == ("train-my-w-1", "train")
    assert list(env_of(pod)) == ["VC_MY_W_HOSTS", "VC_MY_W_NUM"]
    assert companions["ConfigMap", "train-svc"]["data"] == {
        "my_w.host": "train-my-w-0.train\ntrain-my-w-1.train",
        "VC_MY_W_HOSTS": "train-my-w-0.train,train-my-w-1.train",
        "VC_MY_W_NUM": "2",
    }
    assert companions["Service", "train"]["spec"]["publishNotReadyAddresses"] is True
    assert ("NetworkPolicy", "train") in companions


def test_svc_can_leave_out_the_policy_and_the_variables():
    job = stored_job(plugins={"svc": ["-disable-network-policy=true", "--inject-hosts-env=false"]})

    assert ("NetworkPolicy", "train") not in companions_of(job)
    assert env_of(pod_of(job, "worker")) == {}


def test_ssh_makes_a_matching_pair_and_keeps_it_when_the_job_grows():
    plugins = {"ssh": ["--ssh-port", "2222"]}
    first = companions_of(stored_job(plugins=plugins))["Secret", "train-ssh"]["data"]
    grown = stored_job(task(replicas=2), plugins=plugins)
    second = companions_of(grown, first)["Secret", "train-ssh"]["data"]

    private = serialization.load_pem_private_key(b64decode(first["id_rsa"]), None)
    public = serialization.load_ssh_public_key(b64decode(first["authorized_keys"]).strip())
    assert private.public_key() == public
    assert second == first


def test_ssh_leaves_a_secret_from_volcano_or_an_earlier_release_as_it_is():
    stored = dict.fromkeys(("id_rsa", "id_rsa.pub", "authorized_keys", "config"), "b2xk")
    job = stored_job(task(replicas=9), plugins={"ssh": []})

    assert companions_of(job, stored)["Secret", "train-ssh"]["data"] == stored


@pytest.mark.skipif(not shutil.which("ssh"), reason="needs OpenSSH's client")
@pytest.mark.parametrize(
    ("name", "host", "port"),
    [
        ("train-w-0", "train-w-0.train", "2222"),
        ("train-w-500", "train-w-500.train", "2222"),
        ("train-w-500.train", "train-w-500.train", "2222"),
        ("train-w-x-3", "train-w-x-3.other", "2222"),
        ("boss", "boss.train", "2222"),
        ("boss.train", "boss.train", "2222"),
        ("git.example.com", "git.example.com", "22"),
    ],
)
def test_the_ssh_config_finds_pods_of_any_index(tmp_path, name, host, port):
    tasks = task("w"), task("w-x", 0, pod={"subdomain": "other"}), task(pod={"hostname": "boss"})
    job = stored_job(*tasks, plugins={"ssh": ["--ssh-port=2222"]})
    config = tmp_path / "config"
    config.write_bytes(b64decode(companions_of(job)["Secret", "train-ssh"]["data"]["config"]))

    # -G prints the settings and connects to nothing.
    said = subprocess.check_output(["ssh", "-T", "-G", "-F", config, name], text=True)

    assert {f"hostname {host}", f"port {port}"} <= set(said.splitlines())


def test_under_fs_group_root_gets_a_copy_of_the_keys_that_only_it_can_read(tmp_path):
    limits = {"resources": {"limits": {"cpu": 2, "nvidia.com/gpu": 8}}}
    worker = task(container=limits, pod=INIT | {"securityContext": {"fsGroup": 100}})
    spec = pod_of(stored_job(worker, plugins={"ssh": []}), "worker")["spec"]
    copier, setup = spec["initContainers"]
    key = tmp_path / "secret/.ssh/id_rsa"
    key.parent.mkdir(parents=True)
    key.touch(0o640)

    script = copier["command"][2].replace(" /", " ./")
    subprocess.run(["sh", "-c", script], cwd=tmp_path, check=True)

    assert (tmp_path / "copy/.ssh/id_rsa").stat().st_mode & 0o777 == 0o600
    assert copier["resources"]["limits"] == {"cpu": 2}
    copy = {"name": "volcano-ssh-copy", "mountPath": "/root/.ssh", "subPath": ".ssh"}
    assert setup["volumeMounts"] == spec["containers"][0]["volumeMounts"] == [copy]


def test_under_fs_group_another_user_reads_the_secret_itself():
    worker = task(pod={"securityContext": {"fsGroup": 100, "runAsUser": 1000}})

    assert "initContainers" not in pod_of(stored_job(worker, plugins={"ssh": []}), "worker")["spec"]


@pytest.mark.parametrize(
    ("arguments", "path", "mode"),
    [([], "/root/.ssh", 0o600), (["--ssh-key-file-path=/home/a/.ssh"], "/home/a/.ssh", 0o644)],
)
def test_ssh_keys_are_readable_by_their_user(arguments, path, mode):
    spec = pod_of(stored_job(plugins={"ssh": arguments}), "worker")["spec"]

    assert spec["containers"][0]["volumeMounts"][0]["mountPath"] == path
    assert spec["volumes"][0]["secret"]["defaultMode"] == mode


def test_pytorch_ranks_feed_hcclrank():
    plugins = {"hcclrank": ["--worker=other"], "pytorch": ["--port=29500", "--wait-master-enabled"]}
    job = stored_job(task("master"), task("worker", 2), plugins=plugins)

    master, worker = pod_of(job, "master"), pod_of(job, "worker", 1)

    shared = {"MASTER_ADDR": "train-master-0.train", "MASTER_PORT": "29500", "WORLD_SIZE": "3"}
    assert env_of(master).items() >= (shared | {"RANK": "0"}).items()
    assert env_of(worker).items() >= (shared | {"RANK": "2"}).items()
    assert worker["metadata"]["annotations"]["hccl/rankIndex"] == "2"
    assert [c["name"] for c in worker["spec"]["initContainers"]] == ["wait-for-master"]
    assert "initContainers" not in master["spec"]


def test_pytorch_is_inert_without_a_master():
    assert "RANK" not in env_of(pod_of(stored_job(plugins={"pytorch": []}), "worker"))


def test_hcclrank_counts_masters_first_and_respects_a_given_rank():
    given = task("other", annotations={"hccl/rankIndex": "7"})
    job = stored_job(task("master", 2), task("worker", 2), given, plugins={"hcclrank": []})

    pods = [pod_of(job, "master", 1), pod_of(job, "worker", 1), pod_of(job, "other")]

    assert [pod["metadata"]["annotations"]["hccl/rankIndex"] for pod in pods] == ["1", "3", "7"]


def test_mpi_brings_svc_and_ssh_and_tells_the_master_of_the_workers():
    job = stored_job(task("master"), task("worker", 2), plugins={"mpi": []})

    assert plugin_names(job) == ["svc", "ssh", "mpi"]
    assert env_of(pod_of(job, "master"))["MPI_HOST"] == "train-worker-0.train,train-worker-1.train"
    ports = pod_of(job, "worker")["spec"]["containers"][0]["ports"]
    assert ports == [{"name": "mpijob-port", "containerPort": 22}]


def test_tensorflow_describes_the_cluster_unless_there_is_one_pod():
    job = stored_job(task("ps"), task("w", 2), plugins={"tensorflow": ["--worker=w"]})

    assert json.loads(env_of(pod_of(job, "w", 1))["TF_CONFIG"]) == {
        "cluster": {
            "ps": ["train-ps-0.train:2222"],
            "worker": ["train-w-0.train:2222", "train-w-1.train:2222"],
        },
        "task": {"type": "worker", "index": 1},
    }
    assert "TF_CONFIG" not in env_of(pod_of(stored_job(plugins={"tensorflow": []}), "worker"))


def test_ray_starts_a_head_and_workers_that_join_it():
    tasks = [task(name, container={"name": name}) for name in ("head", "worker")]
    job = stored_job(*tasks, plugins={"ray": ["--dashboardPort=9000"]})

    head, worker = (pod_of(job, name)["spec"]["containers"][0] for name in ("head", "worker"))

    assert head["command"][2] == (
        "ray start --block --head --dashboard-host=0.0.0.0 --port=6379 --dashboard-port=9000 "
        "--ray-client-server-port=10001"
    )
    assert worker["command"][2] == "ray start --block --address=train-head-0.train:6379"
    service = companions_of(job)["Service", "train-head-svc"]["spec"]
    assert [p["port"] for p in service["ports"]] == [p["containerPort"] for p in head["ports"]]
