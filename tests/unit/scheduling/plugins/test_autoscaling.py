"""Nodes are bought for whole gangs that have quota, and go to those gangs."""

from functools import partial
from random import Random

import pytest

from tests.unit.support.autoscaler import Autoscaler
from tests.unit.support.making_room import config
from tests.unit.support.sim import GPU, NAMESPACE, Sim, resources
from tests.unit.support.topology import hard, partition_policy
from volcano_py.api import provisioning
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.runtime.status.fields import pod_reason


def cluster(nodes=0, arguments="{}", actions="", **options):
    sim = Sim(config(("autoscaling", arguments), actions=actions))
    sim.add_nodes(nodes, gpus=8)
    sim.now += 1
    return sim, Autoscaler(sim, **options)


def reason(sim, pod):
    return pod_reason(sim.cluster.pods[f"{NAMESPACE}/{pod}"], sim.refusal(pod))


def annotations(sim, pod):
    return sim.get(POD, pod)["metadata"]["annotations"]


@pytest.mark.parametrize(
    ("queue", "admitted"),
    [
        ({}, True),
        ({"capability": resources(gpus=32)}, True),
        ({"capability": resources(gpus=31)}, False),
    ],
)
def test_a_job_that_only_lacks_nodes_is_admitted_even_with_no_nodes(queue, admitted):
    sim, _ = cluster()
    sim.add_queue("research", **queue)
    sim.add_group("job", 4, queue="research", minResources=resources(gpus=32))
    sim.run()
    assert sim.gang("job").admitted == admitted


@pytest.mark.parametrize("serves_requests", [True, False])
def test_a_gang_gets_its_nodes_from_zero_and_is_then_protected(serves_requests):
    sim, autoscaler = cluster(serves_requests=serves_requests)
    sim.submit("train", 3, gpus=8, annotations={"karpenter.sh/do-not-disrupt": "2h"})
    autoscaler.run(4)
    assert len(sim.bound()) == 3
    assert autoscaler.bought == {"train" if serves_requests else None: 3}
    assert not autoscaler.requests
    assert not autoscaler.templates
    written = annotations(sim, "train-0")
    assert written["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"
    assert written["karpenter.sh/do-not-disrupt"] == "2h"


@pytest.mark.parametrize("serves_requests", [True, False])
@pytest.mark.parametrize("restarts", [False, True])
def test_nodes_that_come_singly_are_held_from_later_work(serves_requests, restarts):
    boots = iter([60, 600, *[9999] * 9]).__next__
    sim, autoscaler = cluster(serves_requests=serves_requests, boot_seconds=boots)
    sim.submit("train", 2, gpus=8)
    autoscaler.run(2)
    sim.submit("small", gpus=1)
    if restarts:
        autoscaler.restart_scheduler()
    autoscaler.run(9)
    assert sim.bound().keys() == {"train-0", "train-1"}


@pytest.mark.parametrize("serves_requests", [True, False])
def test_a_gang_that_lacks_one_node_of_four_buys_one(serves_requests):
    sim, autoscaler = cluster(3, serves_requests=serves_requests)
    sim.submit("train", 4, gpus=8)
    autoscaler.run()
    assert reason(sim, "train-0") == ("AwaitingNodes" if serves_requests else "Unschedulable")
    autoscaler.run(3)
    assert (len(sim.bound()), autoscaler.bought.total()) == (4, 1)


@pytest.mark.parametrize(
    ("launcher", "counts", "said"),
    [({}, [1, 2], "AwaitingNodes"), ({"nodeSelector": {"pool": "cpu"}}, [2], "Unschedulable")],
)
def test_a_launcher_for_other_nodes_than_the_workers_asks_by_itself(launcher, counts, said):
    sim, autoscaler = cluster()
    sim.submit("train", 2, minimum=3, gpus=8)
    sim.add_pod("launcher", group="train", spec=launcher, cpu=1)
    sim.run()
    autoscaler.reconcile()
    (request,) = autoscaler.requests.values()
    assert sorted(each["count"] for each in request["spec"]["podSets"]) == counts
    assert (reason(sim, "train-0"), reason(sim, "launcher")) == ("AwaitingNodes", said)


def test_of_two_gangs_that_the_queue_cannot_both_pay_for_only_one_buys():
    sim, autoscaler = cluster()
    sim.add_queue("research", capability=resources(gpus=24))
    for name in ("first", "second"):
        sim.submit(name, 2, gpus=8, queue="research")
    sim.run()
    assert (reason(sim, "first-0"), reason(sim, "second-0")) == ("Unschedulable", "QueueLimit")
    autoscaler.run(5)
    assert autoscaler.bought == {"first": 2}


def test_a_higher_priority_takes_over_the_quota_and_the_other_request_is_withdrawn():
    sim, autoscaler = cluster()
    autoscaler.in_stock = False
    sim.add_queue("research", capability=resources(gpus=24))
    sim.submit("low", 2, gpus=8, queue="research")
    autoscaler.run()
    sim.submit("high", 2, gpus=8, queue="research", priority=9)
    autoscaler.in_stock = True
    autoscaler.run(5)
    assert autoscaler.bought == {"high": 2}


def test_in_a_stock_out_the_gang_gives_its_quota_back_and_later_asks_again():
    sim, autoscaler = cluster(1)
    autoscaler.in_stock = False
    sim.add_queue("research", capability=resources(gpus=16))
    sim.submit("train", 2, gpus=8, queue="research")
    autoscaler.run()
    sim.submit("small", gpus=1, queue="research")
    autoscaler.run(28)
    assert reason(sim, "small-0") == "QueueLimit"
    autoscaler.run(3)
    assert "small-0" in sim.bound()
    assert not autoscaler.requests
    sim.finish("small-0")
    autoscaler.in_stock = True
    autoscaler.run(14)
    assert (len(sim.bound("train")), autoscaler.bought) == (2, {"train": 1})


def test_a_failed_request_is_replaced_after_a_pause_in_which_its_pods_buy_nothing():
    sim, autoscaler = cluster()
    sim.submit("train", 2, gpus=8)
    sim.run()
    autoscaler.reconcile()
    autoscaler.set(*autoscaler.requests.values(), "Failed", "True")
    autoscaler.run(9)
    assert not autoscaler.requests
    assert not autoscaler.bought
    autoscaler.run(6)
    assert autoscaler.bought == {"train": 2}


def test_surplus_pods_are_left_to_the_autoscaler_once_the_minimum_runs():
    sim, autoscaler = cluster()
    sim.submit("elastic", 3, minimum=2, gpus=8)
    autoscaler.run(7)
    assert autoscaler.bought == {"elastic": 2, None: 1}


def test_a_pod_that_names_another_request_gets_none_of_ours():
    sim, autoscaler = cluster()
    sim.submit("train", 2, gpus=8, annotations={provisioning.CONSUMES: "from-kueue"})
    autoscaler.run()
    assert not autoscaler.requests
    assert annotations(sim, "train-0")[provisioning.CONSUMES] == "from-kueue"


@pytest.mark.parametrize("keys", ["{1: example.com/rack}", "{2: example.com/spine}"])
def test_a_request_carries_the_hard_topology_or_is_not_made(keys):
    sim, autoscaler = cluster(2, f"{{autoscaling.topologyKeys: {keys}}}")
    for number in range(2):
        sim.add_hypernode(f"rack{number}", 1, [f"n{number}"])
    sim.submit("train", 2, gpus=8, group={"networkTopology": hard(1)})
    sim.run()
    autoscaler.reconcile()
    if "spine" in keys:
        assert not autoscaler.requests
        return
    (template,) = (each["template"] for each in autoscaler.templates.values())
    ((term,),) = template["spec"]["affinity"]["podAffinity"].values()
    assert term["topologyKey"] == "example.com/rack"
    assert term["labelSelector"]["matchLabels"].items() <= template["metadata"]["labels"].items()


def test_each_partition_is_a_pod_set_that_keeps_to_its_own_limit_and_to_the_gangs():
    sim, autoscaler = cluster(1, "{autoscaling.topologyKeys: {1: rack, 2: spine}}")
    sim.add_hypernode("rack0", 1, ["n0"])
    sim.add_hypernode("spine0", 2, children=["rack0"])
    sim.add_job("train", 6, hard(2), minimum=4, partitions=partition_policy(2, hard(1)), gpus=8)
    sim.run()
    autoscaler.reconcile()

    (request,) = autoscaler.requests.values()
    assert [each["count"] for each in request["spec"]["podSets"]] == [2, 2]
    templates = [each["template"] for each in autoscaler.templates.values()]

    def picked_by(term):
        wanted = term["labelSelector"]["matchLabels"].items()
        return [wanted <= each["metadata"]["labels"].items() for each in templates]

    for template, itself in zip(templates, ([True, False], [False, True]), strict=True):
        (terms,) = template["spec"]["affinity"]["podAffinity"].values()
        picked = {term["topologyKey"]: picked_by(term) for term in terms}
        assert picked == {"spine": [True, True], "rack": itself}


@pytest.mark.parametrize(("boot_seconds", "evicted"), [(100, []), (900, ["low-0", "low-1"])])
def test_the_delay_lets_nodes_arrive_before_anyone_is_preempted(boot_seconds, evicted):
    delay = "{autoscaling.preemptAfterSeconds: 300}"
    sim, autoscaler = cluster(2, delay, "preempt", boot_seconds=lambda: boot_seconds)
    sim.start("low", ["n0", "n1"], gpus=8)
    sim.submit("urgent", 2, gpus=8, priority=9)
    autoscaler.run(4)
    assert not sim.evicted
    autoscaler.run(2)
    assert sim.evicted == evicted


@pytest.mark.parametrize(("capability", "said"), [(None, "Unschedulable"), (16, "QueueLimit")])
def test_a_pod_behind_an_idle_guarantee_asks_for_nodes_if_they_would_help(capability, said):
    sim = Sim(config())
    sim.add_nodes(2, gpus=8)
    sim.add_queue("root", capability=resources(gpus=capability))
    sim.add_queue("idle", guarantee={"resource": {GPU: "8"}})
    sim.submit("train", 2, gpus=8)
    sim.run()
    assert "guaranteed to other queues" in str(sim.refusal("train-0"))
    assert reason(sim, "train-0") == said


def test_a_request_behind_an_idle_guarantee_buys_enough_to_start():
    sim, autoscaler = cluster(2)
    sim.add_queue("idle", guarantee={"resource": {GPU: "8"}})
    sim.submit("train", 2, gpus=8)
    autoscaler.run(4)
    assert (len(sim.bound()), autoscaler.bought) == (2, {"train": 1})


class Story:
    """Gangs come and are deleted, among stock-outs, slow nodes and kills of the scheduler."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        boots = partial(random.choice, [60, 120, 300, 700])  # The last outlasts a booking.
        self.sim, self.autoscaler = cluster(random.choice([0, 1]), boot_seconds=boots)
        self.sim.add_queue("capped", capability=resources(gpus=24))
        self.sim.add_queue("tiny", capability=resources(gpus=8))
        self.gangs = {}

    def step(self, number):
        random, sim, autoscaler = self.random, self.sim, self.autoscaler
        if random.random() < 0.4:
            queue, size = (
                random.choice(["default", "capped", "capped", "tiny"]),
                random.choice([2, 3]),
            )
            sim.submit(f"g{number}", size, gpus=8, queue=queue)
            self.gangs[f"g{number}"] = queue, size
        elif random.random() < 0.1 and (waiting := self.out_of_stock()):
            self.delete(random.choice(waiting))
        if random.random() < 0.2:
            autoscaler.in_stock = not autoscaler.in_stock
        sim.run()
        if random.random() < 0.2:
            autoscaler.reconcile(writes=random.choice([1, 2]))
            autoscaler.restart_scheduler()
        autoscaler.run()
        self.check_new_nodes()

    def out_of_stock(self):
        sim, bought = self.sim, self.autoscaler.bought
        return [name for name in self.gangs if not (bought[name] or sim.bound(f"{name}-"))]

    def delete(self, name):
        self.sim.remove_pod(*(f"{name}-{index}" for index in range(self.gangs.pop(name)[1])))
        self.sim.delete(POD_GROUP, name)

    def check_new_nodes(self):
        """Equal nodes may be swapped, but only among the gangs whose requests were accepted."""
        for pod, node in self.sim.bound().items():
            if buyer := self.autoscaler.bought_for.get(node):
                taker = pod.rpartition("-")[0]
                assert taker in self.autoscaler.accepted or self.sim.bound(f"{buyer}-"), (
                    pod,
                    buyer,
                )


SEEDS = [*range(4), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(4, 1000))]


@pytest.mark.parametrize("seed", SEEDS)
def test_stock_outs_expired_bookings_and_kills_waste_nothing(seed):
    story = Story(seed)
    sim, autoscaler = story.sim, story.autoscaler
    for number in range(12):
        story.step(number)
    autoscaler.in_stock = True
    for _ in range(150):
        autoscaler.run()
        story.check_new_nodes()
        if not (autoscaler.requests or autoscaler.coming or sim.plugin("autoscaling").requested()):
            break

    started = {name for name in story.gangs if sim.bound(f"{name}-")}
    assert set(autoscaler.purchases) <= started, "nodes were bought for work that cannot start"
    assert len(set(autoscaler.purchases)) == len(autoscaler.purchases), "a gang bought twice"
    assert not autoscaler.requests
    assert not autoscaler.templates
    for name in story.gangs.keys() - started:
        assert reason(sim, f"{name}-0") == "QueueLimit"


def test_gangs_whose_quota_is_promised_to_an_order_are_not_tried_again_and_again():
    sim, _ = cluster(nodes=6)
    sim.allot("sure", guarantee=8)
    sim.allot("capped", capability=24)
    sim.start("resident", ["n0", "n1", "n2"], gpus=8)
    for name in ("first", "second"):
        sim.submit(name, 3, gpus=8, queue="capped")
    sim.run()
    assert [order.gang.key for order in sim.plugin("autoscaling").requested()] == ["team/first"]
    assert not sim.scheduler.unfinished
