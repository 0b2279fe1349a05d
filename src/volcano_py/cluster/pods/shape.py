"""What a pod asks of a node. Pods that ask the same share one Shape, and all work cached on it."""

from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakValueDictionary

from volcano_py.api.pod import PodSpec, PodStatus
from volcano_py.api.quantity import PODS, Resources
from volcano_py.api.requests import effective_requests
from volcano_py.api.selectors import NodeSelectorTerm, Selector, equalities
from volcano_py.cluster.supplies.devices.demand import DeviceDemand


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


class Toleration(NamedTuple):
    key: str
    operator: str
    value: str
    effect: str

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (
                self.value == taint.value if self.operator == "Equal" else self.operator == "Exists"
            )
        )


class NodeTerm(NamedTuple):
    """One alternative of a node affinity. With no requirement at all it matches no node."""

    labels: Selector
    fields: Selector

    @classmethod
    def of(cls, term: NodeSelectorTerm) -> "NodeTerm":
        return cls(
            tuple(expression.compile() for expression in term.match_expressions),
            tuple(expression.compile() for expression in term.match_fields),
        )


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class Shape:
    request: Resources
    """Includes one `pods`, so that the pod limit is a resource like any other."""
    node_selector: Selector
    required_nodes: tuple[NodeTerm, ...] | None
    preferred_nodes: tuple[tuple[int, NodeTerm], ...]
    tolerations: tuple[Toleration, ...]
    images: tuple[str, ...]
    devices: DeviceDemand | None = None
    """What it waits for through claims that no other pod uses."""
    without_devices: "Shape | None" = None

    @property
    def charge(self) -> Resources:
        """The least that it costs a queue."""
        return self.request | self.devices.least if self.devices else self.request

    @property
    def request_free(self) -> bool:
        return len(self.request) == 1 and not self.devices

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.tolerates(taint) for toleration in self.tolerations)


_SHAPES: WeakValueDictionary[object, Shape] = WeakValueDictionary()


def with_devices(shape: Shape, devices: DeviceDemand | None) -> Shape:
    plain = shape.without_devices or shape
    if devices is None:
        return plain
    return _SHAPES.get((plain, devices)) or _SHAPES.setdefault(
        (plain, devices), replace(plain, devices=devices, without_devices=plain)
    )


def shape_of(spec: PodSpec, status: PodStatus | None = None) -> Shape:
    request = effective_requests(spec, status)
    request[PODS] = 1
    affinity = spec.affinity.node_affinity if spec.affinity else None
    required = affinity.required if affinity else None
    rules = (
        equalities(spec.node_selector) if spec.node_selector else (),
        tuple(map(NodeTerm.of, required.node_selector_terms)) if required else None,
        tuple((t.weight, NodeTerm.of(t.preference)) for t in affinity.preferred)
        if affinity
        else (),
        tuple(
            [Toleration(t.key, t.operator or "Equal", t.value, t.effect) for t in spec.tolerations]
        ),
        tuple([container.image for container in spec.init_containers + spec.containers]),
    )
    key = (frozenset(request.items()), rules)
    shape = _SHAPES.get(key)
    if shape is None:
        shape = _SHAPES[key] = Shape(dict(sorted(request.items())), *rules)
    return shape
