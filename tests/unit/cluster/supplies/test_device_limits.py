"""No claim can crash, stall or exhaust the scheduler. Each test has caps on CPU time and memory."""

from collections import Counter
from random import Random

import pytest

from tests.unit.support import cel_generator
from tests.unit.support.capped import capped
from tests.unit.support.devices import attribute
from tests.unit.support.sim import device_sim
from volcano_py.api.devices import MAX_CONFIG_DEPTH, ResourceClaim, ResourceSlice
from volcano_py.cluster.supplies.devices.cel import CelSelector, SelectorError, joint_problem
from volcano_py.cluster.supplies.devices.device import Device
from volcano_py.sandbox.devices import DRIVER, claim, device_class, gpu_slice, request, using
from volcano_py.simulation.redaction import redacted

TEN = "[a,a,a,a,a,a,a,a,a,a]"
DIGITS = str(list(range(10)))
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 40))]


def rebound(step, last, first='"aaaaaaaaaa"', times=10):
    return f"cel.bind(a, {first}, " + f"cel.bind(a, {step}, " * times + last + ")" * (times + 1)


def config(parameters):
    return [{"opaque": {"driver": DRIVER, "parameters": parameters}}]


def nested(depth):
    value = 1
    for _ in range(depth):
        value = {"a": value}
    return value


def refusal_of(*manifests):
    """Why a pod with the claim `bad` waits. Other pods are bound, before and after a restart."""
    sim = device_sim()
    sim.add_gpu_nodes(1, 4)
    sim.add(*manifests)
    sim.add_pod("bad", cpu=1, spec=using("bad"))
    sim.add_claiming_pod("before")
    assert sim.run().keys() == {"before"}
    sim.restart()
    sim.add_claiming_pod("after")
    assert sim.run().keys() == {"before", "after"}
    return str(sim.refusal("bad"))


BAD_SELECTORS = {
    "no Python value": (f"true ? dyn(optional.none()) : {attribute('index')}", "neither true nor"),
    "not UTF-8": (r'{"a":true}["%s".format([b"\xff"])]', "both format and bytes"),
    "lists": (rebound(TEN, "a == a"), "too costly"),
    "format": (rebound(f'"{"%s" * 10}".format({TEN})', "a.size() < 0"), "too costly"),
    "replace": (rebound('a.replace("a", a)', "a.size() < 0"), "too costly"),
    "join": (rebound('a.split("").join(a)', "a.size() < 0"), "too costly"),
    "loops": (f"{DIGITS}.all(x, " * 9 + "true" + ")" * 9, "too costly"),
    "large pattern": (r'device.driver.matches("(\\pL{100}){10}")', "too costly"),
    "made pattern": ("device.driver.matches(device.driver)", "write the pattern out"),
    "time zone": ('timestamp(0).getHours("Europe/Oslo") == 1', "names a time zone"),
    "exponent": ('quantity("1e999999999") == quantity("1")', "device"),
    "brackets": ("[" * 5000 + "]" * 5000, "does not compile"),
    "sums": ("1" + "+1" * 5000, "does not compile"),
    "fields": ("device" + ".a" * 5000, "does not compile"),
    "length": ("true" + " " * 20_000, "longer than 10,240 characters"),
}


@pytest.mark.parametrize("name", BAD_SELECTORS)
@capped
def test_a_dangerous_selector_keeps_only_its_own_pod_waiting(name):
    selector, cause = BAD_SELECTORS[name]
    assert cause in refusal_of(claim("bad", request(1, selector)))


TOO_MUCH_TOGETHER = {
    "are more than 256": "true",
    "more than 100,000 characters": "true" + " " * 1000,
    "are too costly": f"{DIGITS}.all(x, " * 3 + "true" + ")" * 3,
}


@pytest.mark.parametrize("cause", TOO_MUCH_TOGETHER)
@capped
def test_so_do_selectors_that_are_too_much_together(cause):
    each, count = TOO_MUCH_TOGETHER[cause], 9 if "256" in cause else 5
    requests = [request(1, *(f"{each} // {r} {s}" for s in range(32))) for r in range(count)]
    assert cause in refusal_of(claim("bad", *requests))


def test_what_users_write_is_allowed_in_a_cluster_of_any_size():
    uuids = [f"GPU-{n:036}" for n in range(64)]
    selectors = [
        f'device.driver == "{DRIVER}" && {attribute("type")} == "gpu"',
        f"!({attribute('uuid')} in {uuids})",
        " || ".join(f"{attribute('index')} == {n}" for n in range(40)),
        f'{attribute("productName")}.lowerAscii().matches("^.*(a100|h100|h200).*$")',
        f'device.capacity["{DRIVER}"].memory.compareTo(quantity("40Gi")) >= 0',
    ]
    assert joint_problem(selectors, devices=1_000_000) is None


@pytest.mark.parametrize("parameters", [nested(300), {"\ud800": "\ud800"}], ids=["deep", "text"])
@capped
def test_a_config_that_cannot_be_copied_keeps_only_its_own_pods_waiting(parameters):
    bad, cause = claim("bad", config=config(parameters)), "nests more than 100 deep or is not valid"
    assert cause in refusal_of(bad)
    assert cause in refusal_of(redacted(ResourceClaim.model_validate(bad)) | {"kind": bad["kind"]})
    odd_class = device_class("odd", config=config(parameters))
    assert cause in refusal_of(odd_class, claim("bad", request(device_class="odd")))


def test_a_config_at_the_limit_reaches_the_driver_whole():
    sim, deepest = device_sim(), config(nested(MAX_CONFIG_DEPTH - 2))
    sim.add_gpu_nodes(1, 1)
    sim.add(claim("deep", config=deepest))
    sim.add_pod("deep", cpu=1, spec=using("deep"))
    assert sim.run()
    assert sim.allocation("deep")["devices"]["config"] == [{"source": "FromClaim"} | deepest[0]]


@pytest.mark.parametrize("seed", SEEDS)
@capped
def test_generated_selectors_give_a_verdict_or_a_reason(seed):
    published = gpu_slice("n", 1, model="H100", firmware={"version": "1.2.3"})
    spec, random = ResourceSlice.model_validate(published).spec, Random(seed)
    traits, outcomes = Device.of(spec.devices[0], spec).traits, Counter()
    for _ in range(1000):
        selector = CelSelector(cel_generator.selector(random))
        try:
            outcomes[selector.matches(traits)] += 1
        except SelectorError as error:
            str(error).encode()  # It has to fit in a pod's condition.
            outcomes["refused" if selector.problem else "failed"] += 1
    assert min(outcomes[each] for each in (True, False, "refused", "failed")) > 20, outcomes
