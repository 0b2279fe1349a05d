"""The values that shape the chart's pods."""

import pytest
import yaml

from tests.e2e.harness.chart import EVERY_COMPONENT, RELEASE, render

COMPONENTS = ("scheduler", "controllers", "agent", "sharding")
ZONE = {"key": "zone", "operator": "Exists"}
AFFINITY = {
    "nodeAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": {
            "nodeSelectorTerms": [{"matchExpressions": [ZONE]}]
        }
    }
}
SPREAD = [{"topologyKey": "zone", "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule"}]
SHARED = {
    "env": [{"name": "NO_PROXY", "value": "10.0.0.0/8"}, {"name": "WHO", "value": "all"}],
    "podLabels": {"team": "ml", "app.kubernetes.io/component": "wrong"},
    "podAnnotations": {"who": "all", "inject": "false"},
    "nodeSelector": {"pool": "system"},
    "tolerations": [{"key": "all", "operator": "Exists"}],
    "podSecurityContext": {"runAsUser": 1000680000},
}


def own_values(name):
    return {
        "env": [{"name": "WHO", "value": name}],
        "envFrom": [{"secretRef": {"name": name}}],
        "podAnnotations": {"who": name},
        "nodeSelector": {"pool": name},
        "tolerations": [{"key": name, "operator": "Exists"}],
        "affinity": AFFINITY,
        "topologySpreadConstraints": SPREAD,
        "priorityClassName": name,
        "securityContext": {"readOnlyRootFilesystem": False},
        "volumes": [{"name": "extra", "secret": {"secretName": name}}],
        "volumeMounts": [{"name": "extra", "mountPath": "/extra"}],
    }


@pytest.fixture(scope="module")
def chart(tmp_path_factory):
    values = SHARED | {name: own_values(name) for name in COMPONENTS if name != "agent"}
    values["coexistence"] = {"fence": True}
    values["webhook"] = {"hostNetwork": True, "hostMetricsPort": 9090}
    (path := tmp_path_factory.mktemp("chart") / "values.yaml").write_text(yaml.safe_dump(values))
    return render(f"--values={path}", *EVERY_COMPONENT)


def pod_of(chart, name, kind="Deployment"):
    template = chart[kind, f"{RELEASE}-{name}"]["spec"]["template"]
    return template["metadata"], template["spec"], template["spec"]["containers"][0]


@pytest.mark.parametrize("name", ["scheduler", "controllers", "sharding"])
def test_a_components_settings_go_over_the_shared_ones(chart, name):
    metadata, spec, container = pod_of(chart, name)

    assert metadata["labels"].items() >= {("team", "ml"), ("app.kubernetes.io/component", name)}
    assert metadata["annotations"].items() >= {("who", name), ("inject", "false")}
    assert container["env"] == [SHARED["env"][0], {"name": "WHO", "value": name}]
    assert container["envFrom"] == [{"secretRef": {"name": name}}]
    assert spec["nodeSelector"] == {"kubernetes.io/os": "linux", "pool": name}
    assert [t["key"] for t in spec["tolerations"]][:2] == ["all", name]
    assert (spec["affinity"], spec["topologySpreadConstraints"]) == (AFFINITY, SPREAD)
    assert spec["priorityClassName"] == name
    assert spec["securityContext"].items() >= {("runAsUser", 1000680000), ("runAsNonRoot", True)}
    assert container["securityContext"]["readOnlyRootFilesystem"] is False
    assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    assert (spec["volumes"][-1]["name"], container["volumeMounts"][-1]["name"]) == ("extra",) * 2


def test_a_component_without_settings_gets_only_the_shared_ones(chart):
    metadata, spec, container = pod_of(chart, "agent")

    assert (container["env"], metadata["annotations"]) == (SHARED["env"], SHARED["podAnnotations"])
    assert container["securityContext"]["readOnlyRootFilesystem"] is True
    assert spec["priorityClassName"] == f"{RELEASE}-critical"
    assert spec.keys().isdisjoint({"affinity", "hostNetwork"})


def test_a_hook_job_reaches_the_api_server_as_the_scheduler_does(chart):
    metadata, spec, container = pod_of(chart, "fence-cleanup", "Job")
    _, scheduler_spec, scheduler = pod_of(chart, "scheduler")

    assert (container["env"], metadata["annotations"]["who"]) == (scheduler["env"], "scheduler")
    assert spec["nodeSelector"] == scheduler_spec["nodeSelector"]


def test_the_webhook_can_use_the_nodes_network(chart):
    _, spec, container = pod_of(chart, "controllers")
    strategy = chart["Deployment", f"{RELEASE}-controllers"]["spec"]["strategy"]

    assert (spec["hostNetwork"], spec["dnsPolicy"]) == (True, "ClusterFirstWithHostNet")
    assert "--listen-address=:9090" in container["args"]
    assert [port["containerPort"] for port in container["ports"]] == [9090, 8443]
    assert strategy["rollingUpdate"] == {"maxSurge": 0, "maxUnavailable": 1}


def test_the_api_server_accepts_these_workloads(chart, cluster):
    for (kind, _), item in chart.items():
        if kind in ("Deployment", "Job"):
            placed = item | {"metadata": item["metadata"] | {"namespace": cluster.namespace}}
            assert cluster.create(placed, dryRun="All", fieldValidation="Strict")["kind"] == kind


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("scheduler.env.NO_PROXY=x", "want array"),
        ("agent.podLabels.size=1", "want string"),
        ("affinity.nodeAfinity.x=y", "nodeAfinity"),
        ("webhook.hostNetwork=true,webhook.hostMetricsPort=8443", "must differ"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_cause(values, cause):
    with pytest.raises(ValueError, match=cause):
        render(f"--set={values}")
