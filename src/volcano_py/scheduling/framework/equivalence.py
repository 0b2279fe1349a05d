"""Which pods, and which gangs, must fare alike. Every cache of a refusal goes by these keys.

A key holds all that any decision reads, so two gangs with equal keys both fit or both do not. What
a plugin tells them apart by comes in through `pod_traits`, which is part of the shape, and through
`gang_traits`. Where a third party's plugin does not say, each pod or gang is taken to be unique.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from volcano_py.cluster.arrays import Counts, Rows, Scores
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod
from volcano_py.scheduling.framework.checkpoints import gives_way
from volcano_py.scheduling.framework.hooks import GangTraits
from volcano_py.scheduling.framework.pod_rules import PodRule


@dataclass
class Equivalence:
    """Makes the keys for the plugins of one config."""

    cluster: Cluster
    gang_traits: Sequence[GangTraits]
    pod_rules: Sequence[PodRule]
    enforces_anti_affinity: bool = False
    enforces_host_ports: bool = False
    opaque_admission: bool = False
    """Whether some plugin may admit gangs by anything at all."""
    opaque_gangs: bool = False
    """Whether all gangs count as unique."""

    def has_rules(self, pod: Pod) -> bool:
        """Whether the nodes that suit the pod depend on more of other pods than their room."""
        return bool(pod.relations) or any(rule.applies_to(pod) for rule in self.pod_rules)

    def takes_only_room(self, pod: Pod) -> bool:
        return not (pod.relations or pod.needs or (self.pod_rules and self.has_rules(pod)))

    def pod_keys(self, pods: Sequence[Pod]) -> list[Hashable]:
        """Equal for those of these pods that can stand in for each other."""
        index = self.cluster.affinity_index
        rules = dict.fromkeys(pod.relations for pod in pods if pod.relations)
        queries = dict.fromkeys(rule.query for relations in rules for rule in relations.rules)
        opaque = any(not rule.has_traits for rule in self.pod_rules)
        return [
            (
                pod.shape,
                pod.role,
                pod.member and (pod.member.may_preempt, pod.member.unsupported),
                pod.relations,
                tuple(pod.needs.items()),
                tuple(index.terms_about(pod)),
                tuple([index.picks((query,), pod) for query in queries]),
                pod if opaque else None,
            )
            for pod in pods
        ]

    def interchangeable(self, pods: Sequence[Pod]) -> bool:
        """Whether each pod takes one slot from all the others, so that no order beats another."""
        if not all(pod.shape is pods[0].shape and self.takes_only_room(pod) for pod in pods):
            return False
        terms_about = self.cluster.affinity_index.terms_about
        return len({tuple(terms_about(pod)) for pod in pods}) == 1

    def parting_label(self, pods: Sequence[Pod]) -> str | None:
        """A node label of which no two of the pods may share a value, or "" for the node itself.

        None if they may share a node. With it, 9 pods that each need a zone of their own are
        refused in a cluster of 8 zones without any search.
        """
        if len(pods) < 2 or not (first := pods[0].relations):
            return None
        kinds = {(p.relations, p.namespace, tuple(p.labels.items())): p for p in pods}.values()
        picks = self.cluster.affinity_index.picks
        for term in first.terms if self.enforces_anti_affinity else ():
            repels = term.required and term.weight < 0
            if repels and all(
                p.relations and term in p.relations.terms and picks((term.query,), p) for p in kinds
            ):
                return term.topology_key
        for port in first.ports if self.enforces_host_ports else ():
            if all(pod.relations and port in pod.relations.ports for pod in kinds):
                return ""
        return None

    def one_to_a_domain(self, slots: Counts | Scores, label: str, rows: Rows) -> int:
        """How many such pods fit on these rows, given the slots that each has."""
        if not label:
            return int(np.count_nonzero(slots))
        domains = self.cluster.nodes.domains(label)
        codes = domains.codes[rows]
        inside = codes < len(domains.values)  # A node without the label parts nobody.
        return len(np.unique(codes[inside & (slots > 0)])) + int(slots[~inside].sum())

    def gang_key(self, gang: Gang) -> Hashable:
        """Equal for waiting gangs that fare alike, but for their age and their run time.

        A gang that has begun, holds room, may start in part, or has claims is like no other.
        """
        spec, pods = gang.spec, list(gang.pending.values())
        if (
            self.opaque_gangs
            or (self.opaque_admission and not gang.admitted)
            or spec.subgroups
            or gang.collected
            or not len(gang.pods) == len(pods) <= max(spec.min_member, 1)
            or any(self.cluster.devices in pod.needs for pod in pods)
            or gang in self.cluster.holds.by_gang
            or gang.key in self.cluster.holds.for_moves
        ):
            return gang
        return (
            (gang.queue, gang.namespace, gang.admitted, spec.priority, spec.may_preempt),
            gives_way(gang),
            (spec.min_member, spec.topology, *spec.min_by_role.items()),
            tuple(spec.min_resources.items()),
            tuple([plugin.gang_traits(gang) for plugin in self.gang_traits]),
            *self.pod_keys(pods),
        )
