"""What a pod asks of other pods: affinity, anti-affinity, spread and host ports."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from volcano_py.api.pod import PodAffinity, PodAffinityTerm, PodObject, PodSpec, SpreadConstraint
from volcano_py.api.selectors import NOTHING, Selector, equalities, matches

ANY_ADDRESS = "0.0.0.0"


class PodQuery(NamedTuple):
    """Picks pods by label, from the named namespaces and from those that a selector picks."""

    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector = NOTHING
    with_terminating: bool = True

    def picks(
        self, labels: Mapping[str, str], namespace: str, namespace_labels: Mapping[str, str]
    ) -> bool:
        return matches(self.selector, labels) and (
            namespace in self.namespaces or matches(self.namespace_selector, namespace_labels)
        )


class Term(NamedTuple):
    """Draws a pod to the domains of the pods picked, or with a negative weight, away from them."""

    query: PodQuery
    topology_key: str
    weight: int
    required: bool


class Spread(NamedTuple):
    """One of the topologySpreadConstraints of a pod."""

    query: PodQuery
    topology_key: str
    max_skew: int
    min_domains: int
    required: bool
    honours_affinity: bool
    honours_taints: bool


class HostPort(NamedTuple):
    protocol: str
    port: int
    address: str
    """Empty in the mark that every user of the port carries, whatever its address."""


class Relations(NamedTuple):
    """All of one pod's rules about other pods."""

    terms: tuple[Term, ...]
    spreads: tuple[Spread, ...]
    ports: tuple[HostPort, ...]

    @property
    def required_affinity(self) -> tuple[Term, ...]:
        return tuple(term for term in self.terms if term.required and term.weight > 0)

    @property
    def rules(self) -> tuple[Term | Spread, ...]:
        return self.terms + self.spreads

    def marks(self) -> set[Term | HostPort]:
        """What a placed pod shows to the pods that come after it."""
        return {*self.terms, *self.ports, *(port._replace(address="") for port in self.ports)}


def relations_of(pod: PodObject) -> Relations | None:
    spec, namespace = pod.spec, pod.metadata.namespace
    ports = tuple(_host_ports(spec))
    if not (ports or spec.affinity or spec.topology_spread_constraints):
        return None
    terms: list[Term] = []
    if spec.affinity:
        terms += _terms(spec.affinity.pod_affinity, namespace, +1)
        terms += _terms(spec.affinity.pod_anti_affinity, namespace, -1)
    spreads = tuple(_spread(constraint, pod) for constraint in spec.topology_spread_constraints)
    return _shared(Relations(tuple(terms), spreads, ports)) if terms or spreads or ports else None


@lru_cache(maxsize=1024)
def _shared(relations: Relations) -> Relations:
    return relations


def _host_ports(spec: PodSpec) -> Iterator[HostPort]:
    for container in (*(c for c in spec.init_containers if c.is_sidecar), *spec.containers):
        for port in container.ports:
            if port.host_port > 0:
                yield HostPort(port.protocol, port.host_port, port.host_ip or ANY_ADDRESS)


def _terms(affinity: PodAffinity | None, namespace: str, sign: int) -> Iterator[Term]:
    if affinity:
        for term in affinity.required:
            yield Term(_query(term, namespace), term.topology_key, sign, required=True)
        for weighted in affinity.preferred:
            term = weighted.pod_affinity_term
            yield Term(_query(term, namespace), term.topology_key, sign * weighted.weight, False)


def _query(term: PodAffinityTerm, own_namespace: str) -> PodQuery:
    selector = term.label_selector.compile() if term.label_selector else NOTHING
    if term.namespace_selector:
        return PodQuery(selector, frozenset(term.namespaces), term.namespace_selector.compile())
    return PodQuery(selector, frozenset(term.namespaces or [own_namespace]))


def _spread(constraint: SpreadConstraint, pod: PodObject) -> Spread:
    labels = pod.metadata.labels
    selector = constraint.label_selector.compile() if constraint.label_selector else NOTHING
    selector += equalities({k: labels[k] for k in constraint.match_label_keys if k in labels})
    return Spread(
        # Unlike an affinity term, a spread with an empty selector counts no pod.
        PodQuery(selector or NOTHING, frozenset([pod.metadata.namespace]), with_terminating=False),
        constraint.topology_key,
        constraint.max_skew,
        constraint.min_domains,
        required=constraint.when_unsatisfiable == "DoNotSchedule",
        honours_affinity=constraint.node_affinity_policy == "Honor",
        honours_taints=constraint.node_taints_policy == "Honor",
    )
