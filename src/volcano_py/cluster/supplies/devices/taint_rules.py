"""DeviceTaintRules, by which an administrator takes devices out of service.

Their taints never show in a ResourceSlice: each scheduler has to apply them itself.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product

from volcano_py.api.devices import DeviceClassSpec, DeviceTaint, TaintRuleSpec, TaintSelector
from volcano_py.cluster.supplies.devices.cel import compiled, matches_all
from volcano_py.cluster.supplies.devices.demand import expressions
from volcano_py.cluster.supplies.devices.device import Device


class TaintRules:
    """Indexed by driver, pool and device, since a large cluster has a rule for each broken GPU."""

    def __init__(self, rules: Iterable[TaintRuleSpec], classes: Mapping[str, DeviceClassSpec]):
        self._classes = classes
        self._rules: dict[tuple[str | None, ...], list[tuple[TaintSelector, DeviceTaint]]] = {}
        for rule in rules:
            if (selector := rule.device_selector) and rule.taint.repels:
                names = selector.driver, selector.pool, selector.device
                self._rules.setdefault(names, []).append((selector, rule.taint))

    def applied_to(self, device: Device) -> Device:
        if not self._rules:
            return device
        taints = [
            taint
            for names in product(*((name, None) for name in device.id))
            for selector, taint in self._rules.get(names, ())
            if self._selects(selector, device)
        ]
        return replace(device, taints=(*device.taints, *taints)) if taints else device

    def _selects(self, selector: TaintSelector, device: Device) -> bool:
        required = expressions(selector.selectors)
        if name := selector.device_class_name:
            if name not in self._classes:
                return False
            required += expressions(self._classes[name].selectors)
        # An expression that we cannot run may well select the device, so it counts as true.
        return matches_all((each for each in required if not compiled(each).problem), device.traits)
