"""The rendered chart, held against the code. No cluster is needed."""

from importlib.metadata import version
from unittest.mock import Mock

import pytest
import yaml

from tests.e2e.harness.chart import CHART, EVERY_COMPONENT, RELEASE, render
from volcano_py.api.crds import custom_resource_definitions
from volcano_py.catalogue import definitions
from volcano_py.controllers.base import Controller, Validator
from volcano_py.kube.context import Context
from volcano_py.kube.watches import Watches
from volcano_py.kube.writer import Writer
from volcano_py.operator.options import FEATURE_GATES
from volcano_py.runtime.agent import agent_loop
from volcano_py.runtime.batch import batch_loop
from volcano_py.runtime.config_file import ConfigFile
from volcano_py.scheduling.config import DEFAULT_AGENT_CONFIG, DEFAULT_CONFIG, parse_config

NAMESPACE_QUEUES = "--set=custom.namespace_queue_enable=true"
PRESETS = sorted(path.stem for path in (CHART / "presets").glob("*.conf"))


@pytest.fixture(scope="module")
def chart():
    return render(NAMESPACE_QUEUES, *EVERY_COMPONENT)


def parts(base, mark):
    found = definitions("volcano_py.controllers")
    return [v for v in found if isinstance(v, type) and issubclass(v, base) and hasattr(v, mark)]


def config_of(chart):
    return chart["ConfigMap", f"{RELEASE}-scheduler-configmap"]["data"]["volcano-scheduler.conf"]


@pytest.mark.parametrize("component", ["scheduler", "agent", "controllers"])
def test_a_component_may_watch_what_its_code_watches(chart, component):
    watches = Watches(Mock())
    context = Context(Mock(), watches, Writer(), Mock(), ("volcano",), frozenset(FEATURE_GATES))
    if component == "scheduler":
        batch_loop(context, ConfigFile(None))
    elif component == "agent":
        agent_loop(context, ConfigFile(None, agent=True))
    else:
        for part in parts(Controller, "name") + parts(Validator, "kind"):
            part(context)
    granted = {
        (group, resource)
        for rule in chart["ClusterRole", f"{RELEASE}-{component}"]["rules"]
        if {"list", "watch"} <= set(rule["verbs"])
        for group in rule["apiGroups"]
        for resource in rule["resources"]
    }
    watched = {(kind.group, kind.plural) for kind in watches.informers}
    assert ("", "pods") in watched
    assert watched - granted == set(), f"add them to {component}-rbac.yaml"


def test_the_webhook_is_sent_exactly_the_kinds_that_have_a_validator(chart):
    sent = {
        (
            *rule["apiGroups"],
            *rule["apiVersions"],
            *rule["resources"],
            hook["clientConfig"]["service"]["path"],
        )
        for hook in chart["ValidatingWebhookConfiguration", f"{RELEASE}-webhook"]["webhooks"]
        for rule in hook["rules"]
    }
    kinds = [validator.kind for validator in parts(Validator, "kind")]
    assert sent == {(k.group, k.version, k.plural, f"/{k.plural}") for k in kinds}


def test_the_crds_and_the_version_are_those_of_the_code(chart):
    shipped = {n: crd["spec"] for (k, n), crd in chart.items() if k == "CustomResourceDefinition"}
    assert shipped == {c["metadata"]["name"]: c["spec"] for c in custom_resource_definitions()}
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version("volcano-py")


def test_by_default_the_config_is_the_built_in_one_and_namespace_queues_are_off():
    chart = render()
    assert config_of(chart) == DEFAULT_CONFIG
    assert (CHART / "agent.conf").read_text() == DEFAULT_AGENT_CONFIG
    assert ("ClusterRole", f"{RELEASE}-tenant") not in chart
    assert "--feature-gates" not in str(chart)


@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_is_valid_also_with_namespace_queues(preset):
    parse_config((CHART / "presets" / f"{preset}.conf").read_text())
    chart = render(NAMESPACE_QUEUES, f"--set=scheduler.preset={preset}")
    parse_config(config_of(chart))
    tiers = yaml.safe_load(config_of(chart))["tiers"]
    plugins = {plugin["name"]: plugin for tier in tiers for plugin in tier["plugins"]}
    assert plugins["capacity"]["enableHierarchy"] is True
    assert "proportion" not in plugins
    assert str(chart).count("--feature-gates=NamespaceQueue=true") == 2
    assert ("ClusterRole", f"{RELEASE}-tenant") in chart


@pytest.mark.parametrize("preset", PRESETS)
def test_recovery_values_override_their_own_arguments_and_no_others(preset):
    values = "scheduler.recovery.nodeLostEnable=false,scheduler.recovery.nodeLostSeconds=120"
    chart = render(f"--set=scheduler.preset={preset},{values}")
    wanted = dict(parse_config((CHART / "presets" / f"{preset}.conf").read_text()).action_arguments)
    overrides = {"node_lost_enable": False, "node_lost_seconds": 120}
    wanted["allocate"] = wanted["allocate"].model_copy(update=overrides)
    assert parse_config(config_of(chart)).action_arguments == wanted


def test_fair_share_may_keep_its_history_where_the_config_says():
    arguments = '{fairshare.persistState: "true", fairshare.stateNamespace: books}'
    config = (
        f"{{actions: allocate, tiers: [plugins: [{{name: fairshare, arguments: {arguments}}}]]}}"
    )
    role = render(f"--set-literal=scheduler.config={config} ")["Role", f"{RELEASE}-fairshare"]
    assert role["metadata"]["namespace"] == "books"
    assert role["rules"][-1]["resourceNames"] == ["fairshare-usage-state"]


def test_replicas_are_all_active_only_where_each_has_a_shard(chart):
    def arguments(chart, name):
        pod = chart["Deployment", f"{RELEASE}-{name}"]["spec"]["template"]["spec"]
        return set(pod["containers"][0]["args"])

    hard = "--scheduler-sharding-mode=hard"
    assert {hard, "--leader-elect"} <= arguments(chart, "scheduler")
    assert arguments(chart, "agent") & {hard, "--leader-elect"} == {hard}
    assert arguments(chart, "sharding") & {hard, "--leader-elect"} == {"--leader-elect"}
    all_active = render("--set=sharding.mode=hard,scheduler.allActive=true")
    assert "--leader-elect" not in arguments(all_active, "scheduler")
    static = render("--set=agent.enabled=true,agent.nodes={pool:a},agent.namespaces={bots}")
    expected = {"--leader-elect", "--node-selector=pool:a", "--agent-namespace=bots"}
    assert expected <= arguments(static, "agent")


@pytest.mark.parametrize("tag", ["20261225", "v1@sha256:abc"])
def test_a_tag_from_a_values_file_reaches_the_image_unchanged(tmp_path, tag):
    values = tmp_path / "values.yaml"
    values.write_text(f"image: {{repository: 'example.com:5000/volcano-py', tag: {tag}}}")
    pod = render(f"--values={values}")["Deployment", f"{RELEASE}-scheduler"]["spec"]["template"]
    assert pod["spec"]["containers"][0]["image"] == f"example.com:5000/volcano-py:{tag}"


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("scheduler.preset=nope", 'scheduler.preset "nope" is unknown; known: default'),
        ("scheduler.allActive=true", "needs sharding.mode=hard"),
        ("scheduler.replica=3", "replica"),
        ("scheduler.resources.limit.memory=4Gi", "'limit' not allowed"),
        ("image.repository=example.com/volcano-py:1", "put that in image.tag"),
        ("controllers.config=words", "controllers.config is not a YAML mapping"),
        ("scheduler.config=words", "not a YAML mapping"),
        ("scheduler.config=actions: allocate,custom.namespace_queue_enable=true", "capacity"),
    ],
)
def test_a_wrong_value_is_refused_with_its_cause(values, cause):
    with pytest.raises(ValueError, match=cause):
        render(f"--set={values}")


def test_the_values_of_release_0_1_0_still_render_every_component():
    values = CHART.parents[1] / "tests/data/v0.1.0/values.yaml"
    assert render(f"--values={values}", *EVERY_COMPONENT).keys() == render(*EVERY_COMPONENT).keys()
