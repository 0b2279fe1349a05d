import pytest

from tests.unit.support.making_room import config
from tests.unit.support.sim import Sim

KEY = "volcano.sh/cooldown-time"


@pytest.mark.parametrize(
    ("marks", "seconds"),
    [
        ({"annotations": {KEY: "10m"}}, 600),
        ({"annotations": {KEY: "10m"}, "labels": {KEY: "90s"}}, 90),
        ({"annotations": {KEY: "soon"}}, 0),
    ],
)
@pytest.mark.parametrize("queue", ["default", "other"])
def test_a_pod_is_neither_preempted_nor_reclaimed_until_it_has_cooled_down(marks, seconds, queue):
    sim = Sim(config("cdp"))
    sim.add_queue("other")
    sim.add_nodes(2, gpus=8)
    sim.start("fresh", ["n0", "n1"], gpus=8, **marks)
    sim.submit("urgent", priority=9, queue=queue, gpus=8)
    sim.run()
    if seconds:
        sim.run(seconds - 1)
        assert not sim.evicted
        assert sim.scheduler.next_wakeup == sim.now + 1
    sim.run(1)
    assert sim.evicted == ["fresh-0", "fresh-1"]
