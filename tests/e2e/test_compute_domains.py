"""A GB200 job, with the objects that NVIDIA's DRA driver writes for a ComputeDomain replayed."""

from pathlib import Path

import yaml

from tests.e2e.harness import eventually, node, pod
from volcano_py.sandbox.devices import claim_template, device_class, resource_slice, using

EXAMPLE = Path(__file__).parents[2] / "examples" / "nvlink"
DRIVER = "compute-domain.nvidia.com"
CLASS = "compute-domain-default-channel.nvidia.com"
FABRIC = "0f6e6a0a-5b0c-4d52-9c5e-3a1f7d2b8e44"
CLIQUES = {"a": 2, "b": 3, "c": 1}


def example(name):
    return yaml.safe_load((EXAMPLE / name).read_text())


def gb200(name, clique):
    devices = [
        {"name": f"{kind}-0", "attributes": {"type": {"string": kind}, "id": {"int": 0}}}
        for kind in ("daemon", "channel")
    ]
    labels = {"nvidia.com/gpu.clique": f"{FABRIC}.{clique}"}
    return node(name, gpus=4, labels=labels), resource_slice(name, devices, driver=DRIVER)


def channel_class():
    own = f"device.attributes['{DRIVER}']"
    expression = f"device.driver == '{DRIVER}' && {own}.type == 'channel' && {own}.id == 0"
    return device_class(CLASS) | {"spec": {"selectors": [{"cel": {"expression": expression}}]}}


def channel_template(name, domain):
    kind = {"apiVersion": "resource.nvidia.com/v1beta1", "kind": "ComputeDomainChannelConfig"}
    opaque = {"driver": DRIVER, "parameters": kind | {"domainID": domain}}
    requests = [{"name": "channel", "exactly": {"deviceClassName": CLASS}}]
    devices = {"requests": requests, "config": [{"requests": ["channel"], "opaque": opaque}]}
    return claim_template(name) | {"spec": {"spec": {"devices": devices}}}


def cliques(cluster):
    """Of the workers, in their order."""
    return "".join(host[0] for name, host in sorted(cluster.bound().items()) if "train" in name)


def test_each_partition_gets_one_clique_and_each_pod_its_nodes_channel(cluster, start_operator):
    discovery = example("discovery.yaml")
    discovery["metadata"]["namespace"] = cluster.namespace
    cluster.create(discovery, channel_class(), channel_template("other-channel", "other"))
    for number, (clique, size) in enumerate(CLIQUES.items()):
        cluster.create(each for n in range(size) for each in gb200(f"{clique}{n}", number))
    config_map = f"--controller-configmap={cluster.namespace}/{discovery['metadata']['name']}"
    start_operator(config_map)
    eventually(lambda: len(cluster.list("hn")), len(CLIQUES))

    # Another domain has the channel of one node, whose GPUs are all idle.
    on_a0 = {"nodeSelector": {"kubernetes.io/hostname": "a0"}}
    cluster.create(pod("other", cpu=1, **on_a0, **using(template="other-channel")))
    eventually(cluster.running, {"other"})
    template = example("compute-domain.yaml")["spec"]["channel"]["resourceClaimTemplate"]["name"]
    cluster.create(example("job.yaml"), channel_template(template, "train"))

    def refused_for_want_of_a_clique():
        message = cluster.condition("pod", "train-worker-0", "PodScheduled")["message"]
        assert "tier-1 HyperNode" in message, message
        return True

    eventually(refused_for_want_of_a_clique)
    assert not cliques(cluster)

    cluster.finish("other")
    placed = eventually(lambda: len(cliques(cluster)) == 4 and cliques(cluster))
    assert placed in ("aabb", "bbaa")
    for name, found in cluster.pods().items():
        if name != "other":
            (status,) = found["status"]["resourceClaimStatuses"]
            given = cluster.get("resourceclaim", status["resourceClaimName"])["status"]
            (result,), (config,) = given["allocation"]["devices"].values()
            assert (result["pool"], result["device"]) == (found["spec"]["nodeName"], "channel-0")
            assert config["opaque"]["parameters"]["domainID"] == "train"

    cluster.delete("pod", f"train-worker-{placed.index('a')}", wait=True)
    eventually(lambda: cliques(cluster), placed)
