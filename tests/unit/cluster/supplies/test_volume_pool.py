"""Matching on all nodes at once gives what a plain loop gives on each."""

from hypothesis import given
from hypothesis import strategies as st

from tests import storage_manifests as make
from tests.unit.support.sim import Sim
from volcano_py.api.storage import PersistentVolume, VolumeClaim
from volcano_py.cluster.supplies.volumes.pool import VolumePool, VolumeRequest
from volcano_py.cluster.supplies.volumes.reach import Reaches

ZONES = {"a": "east", "b": "east", "c": "west"}
PLACES = [{}, *({"host": host} for host in "abcd"), {"zone": "east"}, {"zone": "west"}]
sizes = st.integers(1, 4)


@given(
    st.lists(st.tuples(sizes, st.sampled_from(PLACES), st.booleans()), min_size=1, max_size=10),
    st.lists(sizes, min_size=1, max_size=4),
)
def test_each_claim_in_turn_gets_the_smallest_volume_left_on_each_node(stock, wanted):
    sim = Sim()
    for host, zone in ZONES.items():
        sim.add_node(host, labels={make.ZONE: zone})
    sim.cluster.settle(0)
    volumes = [make.volume(str(n), size=size, **place) for n, (size, place, _) in enumerate(stock)]
    taken = {str(n) for n, (_, _, is_taken) in enumerate(stock) if is_taken}
    pool = VolumePool(
        map(PersistentVolume.model_validate, volumes), taken, Reaches(sim.cluster.nodes)
    )
    names, picks = [*(volume.metadata.name for volume in pool.volumes), None], []
    for size in wanted:
        claim = VolumeClaim.model_validate(make.claim("claim", size=size))
        picks.append(pool.match(VolumeRequest.of(claim), picks))

    for row, (host, zone) in enumerate(ZONES.items()):
        near = ({}, {"host": host}, {"zone": zone})
        left = {str(n): size for n, (size, place, _) in enumerate(stock) if place in near}
        for size, picked in zip(wanted, picks, strict=True):
            enough = [name for name in left.keys() - taken if left[name] >= size]
            smallest = min(enough, key=lambda name: (left[name], name), default=None)
            assert names[picked[row]] == smallest
            left.pop(smallest, None)
