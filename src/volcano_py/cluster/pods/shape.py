"""What a pod asks of a node. Pods that ask the same share one Shape, and all work cached on it."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias
from weakref import WeakValueDictionary

from volcano_py.api.pod import PodSpec, PodStatus
from volcano_py.api.quantity import PODS, Resources
from volcano_py.api.requests import effective_requests
from volcano_py.api.selectors import NodeSelectorTerm, Selector, equalities
from volcano_py.cluster.supplies.devices.demand import DeviceDemand

Traits: TypeAlias = tuple[tuple[str, Hashable], ...]
"""Pairs of a plugin's name and its answer to `pod_traits`."""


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
    """All that decides which nodes suit a pod, apart from other pods. Compare shapes with `is`."""

    request: Resources
    """Includes one `pods`, so that the pod limit is a resource like any other."""
    node_selector: Selector
    required_nodes: tuple[NodeTerm, ...] | None
    preferred_nodes: tuple[tuple[int, NodeTerm], ...]
    tolerations: tuple[Toleration, ...]
    images: tuple[str, ...]
    devices: DeviceDemand | None = None
    """What it waits for through claims that no other pod uses."""
    traits: Traits = ()
    """What plugins tell the pod apart by."""
    base: "Shape | None" = None
    """The shape that the pod's spec alone gives, if this one adds devices or traits."""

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


def variant(shape: Shape, devices: DeviceDemand | None, traits: Traits) -> Shape:
    """The shape with these devices and traits in place of its own."""
    base = shape.base or shape
    if devices is None and not traits:
        return base
    key = base, devices, traits
    return _SHAPES.get(key) or _SHAPES.setdefault(
        key, replace(base, devices=devices, traits=traits, base=base)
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
