"""What the placed pods mean for one more: host ports, pod affinity and topology spread."""

from collections.abc import Sequence

import numpy as np

from volcano_py.cluster.arrays import Counts, Mask, Scores
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.pods.affinity import ANY_ADDRESS, HostPort, Spread, Term
from volcano_py.cluster.pods.pod import Pod
from volcano_py.scheduling.plugins.kubernetes import node_rules


def ports_free(cluster: Cluster, ports: Sequence[HostPort]) -> Mask:
    passes = np.ones(len(cluster.nodes), bool)
    for port in ports:
        for address in ("",) if port.address == ANY_ADDRESS else (port.address, ANY_ADDRESS):
            passes &= cluster.affinity_index.carrying(port._replace(address=address)) == 0
    return passes


def beside_required(cluster: Cluster, pod: Pod, terms: Sequence[Term]) -> Mask:
    """As in kube-scheduler, only a pod that all the terms pick satisfies any of them."""
    queries = tuple(term.query for term in terms)
    picked = cluster.affinity_index.picked(queries)
    nearby = [_in_domain(cluster, term.topology_key, picked) for term in terms]
    if not np.any(nearby) and cluster.affinity_index.picks(queries, pod):
        # The first of some pods that want each other has to start somewhere.
        return _labelled(cluster, [term.topology_key for term in terms])
    passes: Mask = np.all(nearby, axis=0)
    return passes


def picked_nearby(cluster: Cluster, term: Term) -> Scores:
    """Per node, how many pods in its domain the term picks."""
    return _in_domain(cluster, term.topology_key, cluster.affinity_index.picked((term.query,)))


def carriers_nearby(cluster: Cluster, term: Term) -> Scores:
    """Per node, how many pods in its domain have the term."""
    return _in_domain(cluster, term.topology_key, cluster.affinity_index.carrying(term))


def within_skew(cluster: Cluster, pod: Pod, spreads: Sequence[Spread]) -> Mask:
    labelled = _labelled(cluster, [spread.topology_key for spread in spreads])
    passes = labelled.copy()
    for spread in spreads:
        domains = cluster.nodes.domains(spread.topology_key)
        counted = _counted(cluster, pod, spread, labelled)
        totals = domains.totals(cluster.affinity_index.picked((spread.query,)) * counted)
        in_play = totals[domains.totals(counted) > 0]
        least = in_play.min() if len(in_play) >= max(spread.min_domains, 1) else 0
        itself = cluster.affinity_index.picks((spread.query,), pod)
        passes &= totals[domains.codes] + itself - least <= spread.max_skew
    return passes


def crowding(cluster: Cluster, pod: Pod, spreads: Sequence[Spread]) -> tuple[Scores, Mask]:
    """Per node, how crowded its domains are, and whether it lies in a domain of each spread."""
    labelled = _labelled(cluster, [spread.topology_key for spread in spreads])
    crowded = np.zeros(len(cluster.nodes))
    for spread in spreads:
        picked = cluster.affinity_index.picked((spread.query,)) * _counted(
            cluster, pod, spread, labelled
        )
        # One pod means more among many small domains than among a few large ones.
        weight = np.log(len(cluster.nodes.domains(spread.topology_key).values) + 2)
        crowded += weight * _in_domain(cluster, spread.topology_key, picked) + spread.max_skew - 1
    return crowded, labelled


def _in_domain(cluster: Cluster, label: str, per_node: Counts) -> Scores:
    domains = cluster.nodes.domains(label)
    return domains.totals(per_node)[domains.codes]


def _labelled(cluster: Cluster, labels: Sequence[str]) -> Mask:
    passes: Mask = np.all([cluster.nodes.domains(label).present for label in labels], axis=0)
    return passes


def _counted(cluster: Cluster, pod: Pod, spread: Spread, labelled: Mask) -> Mask:
    counted = labelled
    if spread.honours_affinity:
        counted = counted & node_rules.selected(cluster.nodes, pod.shape)
    if spread.honours_taints:
        counted = counted & node_rules.tolerated(cluster.nodes, pod.shape)
    return counted
