"""An error about one gang, or a pod past a limit, keeps no other pod from being bound."""

from dataclasses import replace

import pytest

from tests.unit.support.making_room import config
from tests.unit.support.sim import OWNER, Sim
from volcano_py.api.base import VALID_NAME
from volcano_py.api.kinds import Change
from volcano_py.api.pod import POD
from volcano_py.api.salvage import salvage_pod
from volcano_py.cluster import odd_pods
from volcano_py.cluster.agent_cache import AgentCluster
from volcano_py.cluster.faults import RETRY_SECONDS
from volcano_py.cluster.refusal import Cause
from volcano_py.plugin import Plugin
from volcano_py.runtime.metrics.queue_metrics import samples
from volcano_py.scheduling.agent import AgentScheduler
from volcano_py.scheduling.config import parse_config
from volcano_py.scheduling.framework.policy import PluginChoice

ODD_CPU = 3


def with_plugin(base, **hooks):
    """The config `base`, with a third party's plugin that has these hooks in a tier before all."""
    plugin = type("Theirs", (Plugin,), {"name": "theirs", "__module__": __name__, **hooks})
    parsed = parse_config(base)
    tiers = ((PluginChoice(plugin, plugin.arguments_model(), {}),), *parsed.tiers)
    return replace(parsed, tiers=tiers)


def contest(**hooks):
    sim = Sim()
    sim._config = with_plugin(config("reservation"), **hooks)
    sim.restart()
    sim.expects_faults = True
    return sim


def raise_if(odd, otherwise):
    if odd:
        raise KeyError("tier")
    return otherwise


def odd_shape(shape):
    return shape.request.get("cpu") == 1000 * ODD_CPU


def lazy_filter(self, shape):
    yield from raise_if(odd_shape(shape), ())


HOOKS = {
    "gang_rank": lambda self, gang: raise_if("odd" in gang.key, 1.5),
    "admits": lambda self, gang: raise_if("odd" in gang.key, False),
    "pod_rank": lambda self, pod: raise_if("odd" in pod.name, 0),
    "filter_nodes": lazy_filter,
    "score_nodes": lambda self, shape, eligible: raise_if(odd_shape(shape), None),
    "score_load": lambda self, shape, load: raise_if(odd_shape(shape), None),
}


@pytest.mark.parametrize("hook", HOOKS)
def test_a_plugin_that_raises_sets_only_that_gang_aside(hook):
    sim = contest(**{hook: HOOKS[hook]})
    sim.add_nodes(1)
    sim.submit("odd", 2, priority=9, cpu=ODD_CPU)
    for name in ("before", "after-restart"):
        sim.submit(name, cpu=1)
        assert f"{name}-0" in sim.run()
        assert not sim.bound("odd")
        assert sim.refusal("odd-0").cause is Cause.ERROR
        assert "the plugin theirs raised KeyError: 'tier'" in str(sim.refusal("odd-0"))
        assert [fault.subject[1] for fault in sim.cluster.faults.unreported] == ["team/odd"]
        sim.restart()


def test_a_gang_that_was_set_aside_starts_once_the_error_has_passed():
    errors = [True]
    sim = contest(score_nodes=lambda self, shape, eligible: raise_if(errors, None))
    sim.add_nodes(1)
    sim.submit("job", 2, cpu=1)
    assert not sim.run()
    errors.clear()
    assert not sim.run(RETRY_SECONDS - 1)
    assert len(sim.run(1)) == 2


def test_a_queue_that_cannot_be_ranked_goes_last():
    sim = contest(queue_rank=lambda self, queue: raise_if(queue.name == "a", (5, 5)))
    sim.add_nodes(1, gpus=1)
    for queue in "ab":
        sim.add_queue(queue)
        sim.submit(queue, queue=queue, gpus=1)
    assert list(sim.run()) == ["b-0"]


def test_a_pod_whose_protection_raises_is_not_evicted():
    sim = contest(protects=lambda self, pod: raise_if("odd" in pod.name, False))
    first, second = sim.add_nodes(2, gpus=8)
    sim.start("odd", [first], gpus=8)
    sim.start("plain", [second], gpus=8, age=3600)
    sim.submit("urgent", priority=9, gpus=8)
    sim.run()
    assert sim.evicted == ["plain-0"]


def test_an_error_that_belongs_to_no_object_is_raised():
    sim = contest(open_session=lambda self, now: raise_if(True, None))
    with pytest.raises(KeyError):
        sim.run()


def test_the_agent_scheduler_goes_on_past_a_pod_that_raises(sim):
    sim.add_nodes(1)
    sim.add_pod("odd", cpu=ODD_CPU)
    sim.add_pod("plain", cpu=1)
    cluster = AgentCluster(["volcano-py"])
    for (kind, key), body in sim.objects.items():
        if kind in cluster.handlers:
            cluster.apply(Change(kind, key, kind.model.model_validate(body)))
    agent = AgentScheduler(cluster, with_plugin(config(), filter_nodes=lazy_filter))
    plans = filter(None, agent.session(sim.now))
    assert [bind.pod for plan in plans for bind in plan.binds] == ["team/plain"]
    assert cluster.pods["team/odd"].refusal.cause is Cause.ERROR


def exists(count, prefix="k"):
    return {
        "matchExpressions": [
            {"key": f"{prefix}{n}", "operator": "DoesNotExist"} for n in range(count)
        ]
    }


def anti_affinity(terms, expressions=1):
    required = [
        {"topologyKey": "zone", "labelSelector": exists(expressions, f"k{n}-")}
        for n in range(terms)
    ]
    rules = {"requiredDuringSchedulingIgnoredDuringExecution": required}
    return {"affinity": {"podAntiAffinity": rules}}


def node_affinity(expressions):
    required = {"nodeSelectorTerms": [exists(expressions)]}
    rules = {"requiredDuringSchedulingIgnoredDuringExecution": required}
    return {"affinity": {"nodeAffinity": rules}}


def made_up(count):
    return {f"example.com/r{n}": 1 for n in range(count)}


def asking(count):
    return {"containers": [{"resources": {"requests": made_up(count)}}]}


LIMITS = {
    "64 pod affinity terms": (anti_affinity(64), anti_affinity(1000)),
    "256 expressions in pod affinity": (anti_affinity(1, 255), anti_affinity(1, 5000)),
    "2,048 expressions in node affinity": (node_affinity(2048), node_affinity(2049)),
    "64 resource names": (asking(64), asking(10_000)),
}


@pytest.mark.parametrize("limit", LIMITS)
def test_a_pod_at_a_limit_is_bound_and_one_past_it_is_told_why_not(sim, limit):
    sim.add_nodes(1, **made_up(64))
    sim.add_pod("odd", spec=LIMITS[limit][1])
    sim.add_pod("at-the-limit", spec=LIMITS[limit][0])
    for name in ("before", "after-restart"):
        sim.add_pod(name, cpu=1)
        assert {name, "at-the-limit"} <= sim.run().keys()
        assert f"pods with more than {limit}" in str(sim.refusal("odd"))
        sim.restart()


def test_made_up_resource_names_add_few_series_but_real_ones_stay(sim):
    sim.add_nodes(1, gpus=8)
    sim.add_pod("odd", node="n0", gpus=1, **made_up(10_000))
    sim.run()
    names = {labels[1] for _, labels, _ in filter(None, samples(sim.scheduler)) if len(labels) == 2}
    assert "nvidia.com/gpu" in names
    assert len(names) < 20


def test_an_unreadable_pod_keeps_its_room_or_waits_with_the_reason(sim):
    sim.add_nodes(1, gpus=2)
    sim.add_pod("placed", node="n0", foreign=True, gpus=1)
    sim.add_pod("waiting", gpus=1)
    for name in ("placed", "waiting"):
        body = sim.get(POD, name) | {"status": {"startTime": "0000-01-01T00:00:00Z"}}
        sim.cluster.apply(Change(POD, f"team/{name}", salvage_pod(body, "status.startTime")))
    sim.add_pod("large", gpus=2)
    sim.add_pod("small", gpus=1)
    assert sim.run().keys() == {"placed", "small"}
    assert "cannot read (status.startTime)" in str(sim.refusal("waiting"))


def test_a_pod_whose_record_raises_keeps_its_room(sim, monkeypatch):
    record = odd_pods.pod_record
    monkeypatch.setattr(
        odd_pods, "pod_record", lambda pod, *rest: raise_if(pod.spec.affinity, record)(pod, *rest)
    )
    sim.expects_faults = True
    sim.add_nodes(1, gpus=1)
    sim.add_pod("odd", node="n0", gpus=1, spec=anti_affinity(1))
    sim.add_pod("next", gpus=1)
    assert list(sim.run()) == ["odd"]
    assert [fault.subject[1] for fault in sim.cluster.faults.unreported] == ["team/odd"]


@pytest.mark.parametrize("uid", ["../../../other/podgroups/x", "A?b", "a..b", "u" * 300])
def test_any_owner_uid_gives_a_group_with_a_valid_name_in_the_pods_namespace(sim, uid):
    sim.add_nodes(1)
    sim.add_pod("odd", owner=OWNER | {"uid": uid}, cpu=1)
    assert "odd" in sim.run()
    (key,) = sim.cluster.gangs.by_key
    assert VALID_NAME.fullmatch(key.removeprefix("team/"))
    assert len(key) < 60
