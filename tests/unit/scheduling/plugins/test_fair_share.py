import json
from pathlib import Path

import pytest

from tests.unit.support.sim import GPU, Sim
from volcano_py.api.builtin import PRIORITY_CLASS
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.errors import UserError
from volcano_py.scheduling.plugins.fairshare.usage_history import (
    MAX_STORED_BYTES,
    FairShareAccount,
    NewerFormat,
    UsageHistory,
)

CONFIG = (Path(__file__).parents[4] / "examples/queues/fair-share.conf").read_text()
GATED = CONFIG.replace('enableEnqueueGate: "false"', "enableEnqueueGate: true")
QUEUE = "gpu-queue"
HOUR = 3600
A = FairShareAccount(QUEUE, "a")


def shared(gpus, config=CONFIG):
    sim = Sim(config)
    sim.add_nodes(1, gpus=gpus)
    sim.add_queue(QUEUE)
    return sim


def submit(sim, namespace, name, count=1, queue=QUEUE, **group):
    for number in range(count):
        spec = {"minResources": {GPU: 1}, **group}
        sim.add_gang(f"{name}{number}", 1, namespace=namespace, queue=queue, gpus=1, group=spec)


def running(sim):
    return sorted(key for key in sim.run() if sim.get(POD, key)["status"]["phase"] == "Running")


def namespaces(sim):
    return "".join(key[0] for key in running(sim))


def gpu_seconds(sim, namespace):
    used = sim.scheduler.policy.plugins["fairshare"].history.used
    return used.get(FairShareAccount(QUEUE, namespace), 0) / 1000


def after_a_burst():
    """Namespace a has filled the queue for an hour, and has more waiting. Then b and c come."""
    sim = shared(4)
    submit(sim, "a", "burst", 12)
    sim.run()
    sim.run(HOUR)
    for namespace in "bc":
        submit(sim, namespace, "late", 4)
    return sim


def test_after_a_burst_the_other_namespaces_go_first_and_nothing_is_evicted():
    sim = after_a_burst()
    assert namespaces(sim) == "aaaa"
    for expected in ("bbcc", "bbcc", "aaaa"):
        sim.finish(*running(sim))
        assert namespaces(sim) == expected
        sim.run(600)
    assert not sim.evicted


def test_a_priority_class_still_wins():
    sim = after_a_burst()
    sim.put(PRIORITY_CLASS, "urgent", value=100)
    submit(sim, "a", "urgent", priorityClassName="urgent")
    sim.finish(running(sim)[0])
    assert "a/urgent0-0" in running(sim)


@pytest.mark.parametrize(("idle_hours", "next_up"), [(0, "b"), (4, "b"), (8, "a")])
def test_the_effect_of_a_burst_halves_with_every_half_life(idle_hours, next_up):
    sim = shared(4)

    def use(namespace, gpus):
        submit(sim, namespace, "work", gpus)
        started = running(sim)
        sim.run(HOUR / 60)
        sim.finish(*started)
        sim.run()

    use("a", 3)
    sim.run(idle_hours * HOUR)
    assert gpu_seconds(sim, "a") == pytest.approx(180 / 2 ** (idle_hours / 4))
    use("b", 1)
    for namespace in "ab":
        sim.add_gang("whole", 4, namespace=namespace, queue=QUEUE, gpus=1)
    assert namespaces(sim) == 4 * next_up


def test_other_queues_keep_their_order():
    sim = shared(1)
    submit(sim, "a", "burst", 2, queue="default")
    sim.run()
    sim.run(HOUR)
    submit(sim, "b", "late", queue="default")
    sim.finish(*running(sim))
    assert namespaces(sim) == "a"


def test_a_queue_can_count_another_resource():
    sim = shared(1, CONFIG.replace('resourceKey: "nvidia.com/gpu"', f"resourceKey.{QUEUE}: cpu"))
    sim.add_pod("p", namespace="a", queue=QUEUE, cpu=3, gpus=1)
    sim.run()
    sim.run(10)
    assert gpu_seconds(sim, "a") == 30


def test_a_pod_that_vanishes_is_billed_no_longer():
    sim = shared(1)
    sim.add_pod("p", namespace="a", queue=QUEUE, gpus=1)
    sim.run()
    sim.run(10)
    sim.delete(POD, "a/p")
    sim.run()
    sim.run(10)
    assert gpu_seconds(sim, "a") == pytest.approx(10, rel=0.001)


def test_history_outlives_a_reload():
    sim = after_a_burst()
    sim.configure(GATED)
    sim.run(1)
    assert gpu_seconds(sim, "a") == pytest.approx(4 * HOUR * 2 ** (-1 / 4 / HOUR) + 4)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('fairshare.halfLifeMinutes: "0"', "greater than 0"),
        ("fairshare.halfLifeMinute: 1", "did you mean 'fairshare.halfLifeMinutes'"),
        ("fairshare.resourceKey.other: cpu", "not in fairshare.targetQueues"),
        ("fairshare.stateConfigMap: a/b", "should match"),
    ],
)
def test_a_wrong_argument_is_named(line, message):
    with pytest.raises(UserError, match=message):
        Sim(CONFIG.replace('fairshare.halfLifeMinutes: "240"', line))


def gated_jobs():
    """8 GPUs. Namespace a runs 4, and Jobs that have no pods yet ask for 8, 2 and 5 more."""
    sim = shared(8, GATED)
    submit(sim, "a", "running", 4)
    sim.run()
    for namespace, count in (("a", 8), ("b", 2), ("c", 5)):
        for number in range(count):
            sim.add_group(f"job{number}", 1, namespace, queue=QUEUE, minResources={GPU: 1})
    sim.run()
    return sim


def admitted(sim):
    return "".join(sorted(gang.namespace for gang in sim.cluster.gangs if gang.phase == "Inqueue"))


def test_the_gate_holds_back_a_namespace_that_has_its_part():
    sim = gated_jobs()
    assert admitted(sim) == "bbcc"
    reason = f"namespace a has its fair part of queue/{QUEUE}, 3 {GPU}"
    assert str(sim.gang("a/job0").refusal) == reason


def test_the_gate_opens_when_the_others_want_less():
    sim = shared(8, GATED)
    submit(sim, "a", "running", 4)
    sim.run()
    sim.add_group("huge", 9, "b", queue=QUEUE, minResources={GPU: 9})
    sim.add_group("next", 1, "a", queue=QUEUE, minResources={GPU: 1})
    sim.run()
    assert admitted(sim) == ""
    sim.delete(POD_GROUP, "b/huge")
    sim.run()
    assert admitted(sim) == "a"


def history(used):
    made = UsageHistory(4 * HOUR)
    made.used, made.time = used, 0
    return made


def test_usage_fades_and_accrues():
    idle, busy = history({A: 28_800}), history({A: 1000})
    for hours, left in ((4, 14_400), (8, 7200), (100, None)):
        idle.advance(hours * HOUR, {})
        assert idle.used.get(A) == left
    busy.advance(60, {A: 2})
    assert busy.used[A] == pytest.approx(1117.12, abs=0.005)


def test_downtime_fades_history_and_is_not_billed():
    restarted = UsageHistory(4 * HOUR)
    restarted.load(history({A: 1000}).dump(0), now=4 * HOUR)
    restarted.advance(4 * HOUR, {A: 8000})
    assert restarted.used == {A: 500}


def test_volcanos_state_is_read():
    taken_over = UsageHistory(4 * HOUR)
    text = '{"lastCycle": "1970-01-01T00:00:00.000000001Z", "queues": {"gpu-queue": {"a": 7}}}'
    taken_over.load(text, now=0)
    assert taken_over.used == {A: 7}


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", ValueError),
        ("[]", ValueError),
        ('{"lastCycle": "2026-01-01T00:00:00Z", "queues": {"q": {"a": -1}}}', ValueError),
        ('{"lastCycle": "2026-01-01T00:00:00Z", "queues": {"q": {"a": NaN}}}', ValueError),
        ('{"version": 2}', NewerFormat),
    ],
)
def test_unusable_state_is_told_apart(text, error):
    with pytest.raises(error):
        history({}).load(text, now=0)


def test_stored_state_is_bounded_and_keeps_the_heaviest_users():
    used = {FairShareAccount(f"{n:0253}", f"{n:063}"): 1e20 + n * 1e15 for n in range(5000)}
    text = history(used).dump(0)
    assert len(text) <= MAX_STORED_BYTES
    assert f"{4999:0253}" in json.loads(text)["queues"]


def test_a_start_and_an_end_between_two_sessions_are_both_billed():
    sim = shared(2)
    submit(sim, "a", "first")
    sim.run()
    sim.finish("a/first0-0")
    sim.add_pod("placed", namespace="b", queue=QUEUE, node="n0", gpus=1)
    sim.cluster.settle(sim.now)
    sim.cluster.gangs.unreported.clear()  # As when status is published and no session runs.
    sim.run()
    sim.run(10)
    assert (gpu_seconds(sim, "a"), gpu_seconds(sim, "b")) == (0, 10)
