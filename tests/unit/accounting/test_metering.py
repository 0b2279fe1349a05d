"""What pods are billed, from their binds to their ends."""

import pytest
from pytest import approx

from tests import vgpu_cards
from tests.unit.support.accounting import HOUR, TrackedSim
from tests.unit.support.making_room import config
from volcano_py.accounting.usage import Account, Hours
from volcano_py.api import keys, vgpu
from volcano_py.api.base import rfc3339
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.queue import QUEUE
from volcano_py.sandbox import devices
from volcano_py.testing import GPU

H100 = {"nvidia.com/gpu.product": "H100"}


@pytest.fixture
def sim():
    sim = TrackedSim(config())
    sim.add_node("n0", H100, gpus=8)
    return sim


def total(sim):
    return Hours(*map(sum, zip(*sim.hours().values(), strict=True)))


def test_a_pod_is_billed_from_its_bind_to_its_end_by_queue_and_model(sim):
    sim.add_queue("research")
    sim.add_queue("vision", parent="research")
    sim.submit("train", 2, gpus=2, cpu="1500m", queue="vision")
    sim.submit("prepare", cpu=4)
    sim.submit("waiting", gpus=8)
    sim.patch(QUEUE, "default", spec={"capability": {GPU: 0}})
    sim.run()
    sim.run(HOUR)
    sim.exit("train-0")
    sim.run(HOUR)
    assert sim.hours() == {
        Account("team", "vision", "H100", ("research",)): approx((6, 0, 0, 4.5)),
        Account("team", "default"): approx((0, 0, 0, 8)),
    }


@pytest.mark.parametrize("trick", ["delete", "edit"])
def test_a_restart_keeps_running_work_in_the_queue_that_placed_it(sim, trick):
    sim.add_queue("vision", maxRunTime="2h")
    sim.submit("train", gpus=4, queue="vision")
    sim.run()
    if trick == "delete":
        sim.delete(POD_GROUP, "train")
    else:
        sim.patch(POD_GROUP, "train", spec={"queue": "default"})
    sim.restart()
    sim.run(HOUR)
    assert [account.queue for account in sim.hours()] == ["vision"]
    sim.run(HOUR)
    assert sim.evicted == ["train-0"]


@pytest.mark.parametrize("restart", [False, True])
def test_agent_pods_are_billed_to_no_queue_and_other_schedulers_pods_not_at_all(sim, restart):
    for name, scheduler in (("tool", "volcano-py-agent"), ("web", "default-scheduler")):
        sim.add_pod(name, gpus=2, cpu=1, spec={"schedulerName": scheduler})
        sim.start_pod(name, "n0")
    sim.run(HOUR)
    sim.exit("tool")
    if restart:
        sim.restart()
    sim.run(HOUR)
    assert sim.hours() == {Account("team", "(agent)", "H100"): approx((2, 2, 0, 1))}
    assert not sim.tracker.unsaved


@pytest.mark.parametrize(("late", "lag"), [(1, 3), (12, 13), (HOUR, 3)])
def test_billing_waits_for_a_while_as_long_as_an_end_took_to_be_told(sim, late, lag):
    sim.submit("train", gpus=1)
    sim.run()
    sim.now += 2 * HOUR - late
    state = {"terminated": {"exitCode": 0, "finishedAt": rfc3339(sim.now)}}
    sim.now += late
    ended = {"phase": "Succeeded", "containerStatuses": [{"name": "main", "state": state}]}
    sim.patch(POD, "train-0", status=ended)
    assert sim.tracker.lag.seconds(sim.now) == lag
    assert sim.tracker.lag.seconds(sim.now + HOUR) == 3


def test_deleting_the_group_and_the_queue_sheds_nothing(sim):
    sim.add_queue("vision")
    sim.submit("train", gpus=4, queue="vision")
    sim.run()
    sim.delete(*next(key for key in sim.objects if key[1] == "team/train"))
    sim.delete(QUEUE, "vision")
    sim.run(HOUR)
    sim.terminate("train-0")  # It keeps its GPUs until it has gone.
    sim.run(HOUR)
    sim.remove_pod("train-0")
    sim.run(HOUR)
    assert sim.hours()[Account("team", "vision", "H100")].accelerator == approx(8)


def test_a_new_process_bills_pods_that_ended_before_it_started(sim):
    sim.submit("train", 2, gpus=1)
    sim.run()
    sim.run(HOUR)
    sim.exit("train-0")
    sim.now += HOUR
    sim.restart()
    assert total(sim).accelerator == approx(3)


def test_only_what_a_queue_holds_beyond_its_share_is_borrowed(sim):
    sim.add_queue("vision", deserved={GPU: 4})
    sim.submit("first", gpus=2, queue="vision")
    sim.run()
    sim.run(HOUR)
    sim.submit("second", gpus=6, queue="vision", namespace="other")
    sim.run()
    sim.run(HOUR)
    borrowed = {account.namespace: hours.borrowed for account, hours in sim.hours().items()}
    assert borrowed == approx({"team": 1, "other": 3})


def test_with_no_deserved_the_shares_go_by_weight(sim):
    sim.add_queue("vision", weight=3)
    sim.submit("all", gpus=8, queue="vision")
    sim.run()
    sim.run(HOUR)
    assert total(sim).borrowed == approx(2)


@pytest.mark.parametrize(("checkpoint_after", "lost"), [(None, 24), (2 * HOUR, 8)])
def test_an_eviction_loses_the_work_since_the_last_checkpoint(sim, checkpoint_after, lost):
    saved = {keys.LAST_CHECKPOINT: rfc3339(sim.now + checkpoint_after)} if checkpoint_after else {}
    sim.submit("low", gpus=8, annotations=saved)
    sim.run()
    sim.run(3 * HOUR)
    sim.submit("urgent", priority=9, gpus=8)
    sim.run()
    sim.remove_pod("low-0")
    assert total(sim)[:3:2] == approx((24, lost))


def test_a_drain_also_loses_the_work_of_the_pods_that_it_drags_down_but_a_crash_does_not(sim):
    sim.submit("drained", 2, gpus=2)
    sim.submit("crashed", 2, gpus=2)
    sim.run()
    sim.run(HOUR)
    sim.disrupt("drained-0", "EvictionByEvictionAPI")
    sim.exit("drained-1", 1)
    sim.exit("crashed-0", 1)
    sim.remove_pod("drained-0", "crashed-1")
    assert total(sim)[:3:2] == approx((8, 4))


@pytest.mark.parametrize(
    ("resource", "labels", "model", "hours"),
    [
        ("amd.com/gpu", {}, "amd.com/gpu", 2),
        ("nvidia.com/mig-3g.40gb", H100, "H100", 6 / 7),
        ("nvidia.com/gpu.shared", H100 | {"nvidia.com/gpu.replicas": "4"}, "H100", 0.5),
    ],
)
def test_other_makers_and_parts_of_a_gpu_count(sim, resource, labels, model, hours):
    sim.add_node("n1", labels, **{resource: 4})
    sim.add_pod("one", **{resource: 2})
    sim.run()
    sim.run(HOUR)
    assert sim.hours()[Account("team", "default", model)].accelerator == approx(hours, rel=1e-5)


def test_a_claim_is_billed_once_however_many_pods_share_it_and_a_fraction_as_such():
    sim = TrackedSim()
    sim.add(devices.device_class())
    sim.add_gpu_nodes(1, 4, shared=True, memory="80Gi")
    sim.add(devices.claim("both", devices.request(1)))
    for name in "ab":
        sim.add_pod(name, cpu=1, spec=devices.using("both"))
    sim.add_claiming_pod("quarter", devices.request(1, capacity={"memory": "20Gi"}))
    assert len(sim.run()) == 3
    sim.run(HOUR)
    sim.exit("a")
    sim.run(HOUR)
    assert total(sim).accelerator == approx(2.5)


def test_the_model_is_read_from_the_label_that_the_config_names():
    label = "{name: allocate, arguments: {acceleratorModelLabel: example.com/card}}"
    sim = TrackedSim(f"actions: allocate\nconfigurations: [{label}]")
    sim.add_node("n0", H100 | {"example.com/card": "B200"}, gpus=8)
    sim.add_pod("one", gpus=1)
    sim.run(), sim.run(HOUR)
    assert [account.model for account in sim.hours()] == ["B200"]


def test_a_vgpu_counts_as_its_part_of_the_card():
    sim = TrackedSim(config())
    annotations, allocatable = vgpu_cards.registration([vgpu_cards.card("a")])
    sim.add_node("n0", annotations=annotations, **allocatable)
    asked = {vgpu.NUMBER: "1", vgpu.MEMORY_PERCENTAGE: "25", vgpu.CORES: "10"}
    sim.add_pod("one", spec={"containers": [{"name": "main", "resources": {"limits": asked}}]})
    sim.run(), sim.run(HOUR)
    assert total(sim).accelerator == approx(0.25, rel=1e-3)


@pytest.mark.parametrize("name", ["x" * 200_000, "x;=1+1", "x\r=1+1"], ids=["long", ";", "CR"])
def test_text_that_is_no_queues_name_stays_out_of_the_ledger(sim, name):
    sim.add_pod("placed-itself", gpus=1, queue=name, spec={"nodeName": "n0"})
    sim.run(), sim.run(HOUR)
    assert list(sim.hours()) == [Account("team", "(other)", "H100")]
