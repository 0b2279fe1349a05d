"""The values of Volcano's chart, given to ours. No cluster is needed."""

import json

import pytest

from tests.e2e.harness.chart import RELEASE, render
from volcano_py.controllers.sharding.settings import parse_config as parse_sharding

CONFIG = "actions: allocate\ntiers: [plugins: [name: binpack]]\n"
SHARDS = "schedulerConfigs: [name: volcano, name: fast]"
TOLERATION = {"key": "system", "operator": "Exists"}
OUTSIDE = {"key": "team", "operator": "Exists"}
SITE = {
    "basic": {
        "image_registry": "registry.example.com",
        "image_tag_version": "v1.12.1",
        "image_pull_secret": "pull",
        "image_pull_policy": "Always",
        "admission_port": 9443,
        "scheduler_config_file": "config/volcano-scheduler.conf",
    },
    "custom": {
        "scheduler_config_override": CONFIG,
        "controller_config_override": {"networkTopologyDiscovery": []},
        "scheduler_replicas": 3,
        "controller_replicas": 1,
        "admission_replicas": 4,
        "scheduler_name": "batch",
        "scheduler_log_level": 5,
        "controller_log_level": 4,
        "default_ns": {"pool": "system"},
        "scheduler_ns": {"size": "large"},
        "default_tolerations": [TOLERATION],
        "default_csc": {"runAsUser": 1000},
        "scheduler_resources": {"limits": {"memory": "300Mi"}},
        "scheduler_affinity": None,
        "common_labels": {"owner": "ml", "app.kubernetes.io/name": "theirs"},
        "scheduler_labels": {"tier": "1"},
        "aggregationRule_labels": {"aggregate-to-ml": "true"},
        "webhooks_namespace_selector_expressions": [OUTSIDE],
        "agent_scheduler_enable": True,
        "scheduler_sharding_mode": "hard",
        "scheduler_sharding_name": "volcano",
        "agent_scheduler_sharding_name": "fast",
        "sharding_configmap_data": SHARDS,
        "scheduler_kube_api_qps": 2000,
        "scheduler_plugins_dir": "",
        "colocation_enable": False,
        "metrics_enable": True,
    },
    "service": {"ipFamilyPolicy": "PreferDualStack", "ipFamilies": []},
}


@pytest.fixture(scope="module")
def with_values(tmp_path_factory):
    file = tmp_path_factory.mktemp("values") / "values.yaml"

    def rendered(values):
        file.write_text(json.dumps(values))
        return render(f"--values={file}")

    return rendered


@pytest.fixture(scope="module")
def chart(with_values):
    return with_values(SITE)


def deployment(chart, name):
    found = chart["Deployment", f"{RELEASE}-{name}"]
    pod = found["spec"]["template"]["spec"]
    return found, pod, pod["containers"][0]


def test_pods_get_volcanos_settings_and_our_image(chart):
    scheduler, pod, container = deployment(chart, "scheduler")
    assert scheduler["spec"]["replicas"] == 3
    assert container["image"].startswith("registry.example.com/volcano-py:0.")
    assert (container["imagePullPolicy"], pod["imagePullSecrets"]) == ("Always", [{"name": "pull"}])
    assert container["resources"] == {"limits": {"memory": "300Mi"}}
    assert container["securityContext"]["runAsUser"] == 1000
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert pod["nodeSelector"].keys() == {"kubernetes.io/os", "size"}
    assert TOLERATION in pod["tolerations"]
    names = {f"--scheduler-name={name}" for name in ("volcano", "volcano-py", "batch")}
    assert {"--log-level=debug", *names} <= set(container["args"])

    assert deployment(chart, "agent")[2]["resources"] == container["resources"]

    controllers, pod, container = deployment(chart, "controllers")
    assert controllers["spec"]["replicas"] == 4
    assert pod["nodeSelector"]["pool"] == "system"
    assert "--webhook-address=:9443" in container["args"]
    assert "--log-level" not in str(container["args"])


def test_labels_reach_every_object_and_leave_ours_alone(chart):
    for item in chart.values():
        labels = item["metadata"]["labels"]
        assert (labels["owner"], labels["app.kubernetes.io/name"]) == ("ml", "volcano-py")
    scheduler, _, _ = deployment(chart, "scheduler")
    assert scheduler["metadata"]["labels"]["tier"] == "1"
    assert scheduler["spec"]["template"]["metadata"]["labels"]["owner"] == "ml"
    assert (
        chart["ClusterRole", f"{RELEASE}-edit"]["metadata"]["labels"]["aggregate-to-ml"] == "true"
    )


def test_configs_services_and_the_webhook_follow(chart):
    def data(name):
        (text,) = chart["ConfigMap", f"{RELEASE}-{name}-configmap"]["data"].values()
        return text

    assert data("scheduler") == CONFIG
    assert data("controller") == "networkTopologyDiscovery: []"
    assert len(parse_sharding(data("sharding")).scheduler_configs) == 2
    assert ("ConfigMap", f"{RELEASE}-dashboard") in chart
    services = [item["spec"] for (kind, _), item in chart.items() if kind == "Service"]
    assert {spec["ipFamilyPolicy"] for spec in services} == {"PreferDualStack"}
    for hook in chart["ValidatingWebhookConfiguration", f"{RELEASE}-webhook"]["webhooks"]:
        assert hook["namespaceSelector"] == {"matchExpressions": [OUTSIDE]}


@pytest.mark.parametrize(("component", "shard"), [("scheduler", "volcano"), ("agent", "fast")])
def test_a_scheduler_takes_its_shards_name_and_may_hold_that_lease(chart, component, shard):
    assert f"--scheduler-sharding-name={shard}" in deployment(chart, component)[2]["args"]
    policy = chart["ValidatingAdmissionPolicy", f"{RELEASE}-{component}-leases"]
    assert f"|shard-{shard}(" in policy["spec"]["validations"][0]["expression"]


def test_what_has_no_effect_is_noted(chart):
    annotations = chart["ConfigMap", f"{RELEASE}-scheduler-configmap"]["metadata"]["annotations"]
    notes = annotations["volcano.sh/notes-on-values"]
    assert "basic.image_tag_version: no effect" in notes
    assert "custom.scheduler_kube_api_qps: no effect" in notes
    assert "scheduler_replicas" not in notes


def test_parts_can_be_turned_off(with_values):
    chart = with_values({"custom": {"admission_enable": False, "controller_enable": False}})
    assert ("ValidatingWebhookConfiguration", f"{RELEASE}-webhook") not in chart
    assert deployment(chart, "controllers")[0]["spec"]["replicas"] == 0


def test_all_values_that_cannot_be_used_are_named_at_once_with_a_remedy(with_values):
    custom = {
        "colocation_enable": True,
        "scheduler_plugins_dir": "/plugins",
        "admission_config_override": "resourceGroups: [resourceGroup: cpu]",
        "controller_enabled_controllers": "*,-job-controller",
        "scheduler_replica": 2,
    }
    with pytest.raises(ValueError, match="cannot be used") as refused:
        with_values({"custom": custom})
    assert all(f"custom.{key}" in str(refused.value) for key in custom)
    assert "Write them in Python" in str(refused.value)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (
            {"scheduler": {"config": CONFIG}, "custom": {"scheduler_config_override": CONFIG}},
            "both",
        ),
        ({"custom": {"controller_enable": False}}, "serve the webhook"),
        ({"custom": {"scheduler_replicas": "two"}}, "scheduler_replicas"),
        ({"sharding": {"mode": "hard"}, "scheduler": {"shardName": "x"}}, "an entry for each"),
    ],
)
def test_values_that_clash_are_refused(with_values, values, cause):
    with pytest.raises(ValueError, match=cause):
        with_values(values)
