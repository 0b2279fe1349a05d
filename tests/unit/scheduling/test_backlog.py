"""Equivalent gangs are parked as one class, which must save work and change no decision."""

from random import Random

import pytest

from tests.unit.support.making_room import config
from tests.unit.support.sim import Sim
from volcano_py.api import keys
from volcano_py.scheduling.config import DEFAULT_CONFIG, parse_config
from volcano_py.scheduling.session import Session
from volcano_py.simulation.replay import Replay
from volcano_py.simulation.simulated_cluster import SimulatedCluster, uniform_nodes
from volcano_py.simulation.trace import TraceJob

RESERVING = config(("reservation", "{reservation.waitSeconds: 0}"), actions="")


def test_a_freed_gpu_tries_only_the_front_of_the_backlog(sim, monkeypatch):
    sim.add_nodes(1, gpus=1)
    for number in range(30):
        sim.add_gang(f"job{number:02}", 1, gpus=1)
    sim.run()
    refused, refuse = [], Session.refuse

    def recording(session, gang, *details, **options):
        refused.append(gang.key)
        refuse(session, gang, *details, **options)

    monkeypatch.setattr(Session, "refuse", recording)
    sim.finish("job00-0")

    assert list(sim.run()) == ["job00-0", "job01-0"]
    assert refused == ["team/job02"]


def test_a_short_job_is_admitted_to_reserved_room_from_behind_longer_ones():
    sim = Sim(RESERVING.replace("waitSeconds: 0", "minAccelerators: 8, reservation.waitSeconds: 0"))
    sim.add_nodes(1, gpus=8)
    sim.start("first", ["n0"], gpus=4, annotations={keys.RUNNING_ESTIMATE: "10m"})
    sim.start("last", ["n0"], gpus=4, annotations={keys.RUNNING_ESTIMATE: "1h"})
    sim.submit("large", gpus=8)
    sim.run()
    for name, estimate in (("a", "5h"), ("b", "2h"), ("c", "20m")):
        wants = {"minResources": {"nvidia.com/gpu": 1}}
        sim.submit(name, gpus=1, group=wants, annotations={keys.RUNNING_ESTIMATE: estimate})
    sim.run(60)
    sim.run(60)
    sim.run(60)

    sim.finish("first-0")

    assert set(sim.run()) == {"first-0", "last-0", "c-0"}


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in range(1, 8))]
)
@pytest.mark.parametrize("text", [DEFAULT_CONFIG, RESERVING], ids=["default", "reserving"])
def test_equivalence_classes_change_no_decision(text, seed, monkeypatch):
    random, jobs = Random(seed), []
    for number in range(40):
        pods, gpus = random.choice([(1, 1), (1, 1), (1, 4), (2, 8)])
        duration, tenant = random.randint(50, 900), random.choice("ab")
        jobs.append(TraceJob(number * 7, duration, pods, gpus, tenant, estimate=duration))

    def stays():
        # Without admission, whose timers run from the moment at which each gang is looked at.
        parsed = parse_config(text.replace("enqueue, ", ""))
        replay = Replay(SimulatedCluster(uniform_nodes(2, 8)), jobs, parsed)
        list(replay.play())
        return [run.stays for run in replay.outcome().runs]

    together = stays()
    monkeypatch.setattr(Session, "_class_of", lambda *_: None)
    assert together == stays()
