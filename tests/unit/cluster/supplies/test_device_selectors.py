import pytest

from volcano_py.api.devices import ResourceSlice
from volcano_py.cluster.supplies.devices.cel import CelSelector, SelectorError
from volcano_py.cluster.supplies.devices.device import Device
from volcano_py.sandbox.devices import DRIVER, gpu_slice

OWN = f'device.attributes["{DRIVER}"]'
MEMORY = f'device.capacity["{DRIVER}"].memory'
HUNDRED = str(list(range(100)))


@pytest.fixture(scope="module")
def traits():
    attributes = {"model": "H100", "firmware": {"version": "1.10.0-rc.2+b7"}, "pci.io/root": 3}
    spec = ResourceSlice.model_validate(gpu_slice("n", 1, **attributes)).spec
    return Device.of(spec.devices[0], spec).traits


@pytest.mark.parametrize(
    "expression",
    [
        f'device.driver == "{DRIVER}" && !device.allowMultipleAllocations',
        f'{OWN}.model.lowerAscii().matches("^h[0-9]+$") // device.attributes[',
        'device.attributes["pci.io"].root == 3',
        f'cel.bind(own, {OWN}, own.model in ["A100", "H100"] && own.?absent.orValue(true))',
        f'["A", "H"].exists(letter, {OWN}.model.startsWith(letter))',
        '!has(device.attributes["other.io"].model) && size(device.capacity["other.io"]) == 0',
        '!("other.io" in device.attributes && device.attributes["other.io"].model == "x")',
        '!device.attributes[?"other.io"].hasValue()',
        "'device.attributes[0]'.size() == 20",
        f'{MEMORY} == quantity("81920Mi") && {MEMORY}.compareTo(quantity("80G")) == 1',
        f'{MEMORY}.sub(quantity("79Gi")).add(1).asInteger() == 1073741825',
        'quantity("9").isLessThan(quantity("10")) && !quantity("1500m").isInteger()',
        'sign(quantity("-0.5")) == -1 && quantity("0.5").asApproximateFloat() == 0.5',
        'isQuantity("1Ki") && !isQuantity("1KB") && !isSemver("v1.2") && isSemver("v1.2", true)',
        f'{OWN}.firmware.isGreaterThan(semver("1.9.0")) && {OWN}.firmware.minor() == 10',
        f'{OWN}.firmware.isLessThan(semver("1.10.0")) && {OWN}.firmware == semver("1.10.0-rc.2")',
        'semver("1.0.0-rc.2").compareTo(semver("1.0.0-rc.10")) == -1',
        'semver("v01.2", true) == semver("1.2.0")',
    ],
)
def test_selectors_mean_what_they_do_in_kubernetes(traits, expression):
    assert CelSelector(expression).matches(traits)
    assert not CelSelector(f"!({expression}\n)").matches(traits)


@pytest.mark.parametrize(
    ("expression", "complaint"),
    [
        ("device.driver ==", "does not compile: Syntax error"),
        ("unheardOf(device)", "does not compile: undeclared reference to 'unheardOf'"),
        (f"{OWN}.absent == 1", "fails: .*absent"),
        (f'{MEMORY} == quantity("much")', "fails: 'much' is not a quantity"),
        (f"{OWN}.firmware.isLessThan({MEMORY})", "fails: expected a semantic version"),
        (f"{OWN}.model", "gives neither true nor false"),
        (f"{HUNDRED}.all(a, {HUNDRED}.all(b, a + b >= 0))", "is too costly"),
    ],
)
def test_a_bad_selector_says_what_is_wrong(traits, expression, complaint):
    with pytest.raises(SelectorError, match=complaint):
        CelSelector(expression).matches(traits)
