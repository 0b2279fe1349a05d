"""The plugin `predicates`."""

from pydantic import Field

from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.pods.shape import Shape
from volcano_py.scheduling.framework.arguments import Arguments, ignored
from volcano_py.scheduling.framework.base import Plugin
from volcano_py.scheduling.framework.hooks import Verdicts
from volcano_py.scheduling.plugins.kubernetes import neighbour_rules, node_rules

_VOLUMES = "volumes are always checked"


class PredicatesArguments(Arguments):
    node_affinity: bool = Field(
        True,
        alias="predicate.NodeAffinityEnable",
        description="Node selectors and required node affinity.",
    )
    host_ports: bool = Field(True, alias="predicate.NodePortsEnable", description="Host ports.")
    taints: bool = Field(True, alias="predicate.TaintTolerationEnable", description="Taints.")
    pod_affinity: bool = Field(
        True,
        alias="predicate.PodAffinityEnable",
        description="Required pod affinity and anti-affinity.",
    )
    spread: bool = Field(
        True,
        alias="predicate.PodTopologySpreadEnable",
        description="DoNotSchedule spread constraints.",
    )
    volume_limits: bool = ignored(True, "predicate.NodeVolumeLimitsEnable", _VOLUMES)
    volume_zone: bool = ignored(True, "predicate.VolumeZoneEnable", _VOLUMES)
    volume_binding: bool = ignored(True, "predicate.VolumeBindingEnable", _VOLUMES)
    devices: bool = ignored(
        True, "predicate.DynamicResourceAllocationEnable", "claims are always allocated"
    )
    cache: bool = ignored(False, "predicate.CacheEnable", "filters are always cached")


class Predicates(Plugin[PredicatesArguments]):
    """kube-scheduler's filters. Resources and the pod limit are checked without this plugin."""

    name = "predicates"
    arguments_model = PredicatesArguments
    serves_agents = True

    def filter_nodes(self, shape: Shape) -> Verdicts:
        nodes = self.cluster.nodes
        yield "down", node_rules.up(nodes, shape)
        yield "cordoned", node_rules.uncordoned(nodes, shape)
        if self.arguments.taints:
            yield "with an untolerated taint", node_rules.tolerated(nodes, shape)
        if self.arguments.node_affinity:
            yield "not matching the node selector or affinity", node_rules.selected(nodes, shape)

    def enforces_anti_affinity(self) -> bool:
        return self.arguments.pod_affinity

    def enforces_host_ports(self) -> bool:
        return self.arguments.host_ports

    def filter_by_neighbours(self, pod: Pod) -> Verdicts:
        cluster, enabled, relations = self.cluster, self.arguments, pod.relations
        for term in cluster.affinity_index.terms_about(pod) if enabled.pod_affinity else ():
            if term.required and term.weight < 0:
                clear = neighbour_rules.carriers_nearby(cluster, term) == 0
                yield "barred by another pod's anti-affinity", clear
        if relations is None:
            return
        if enabled.host_ports and relations.ports:
            yield "with a host port in use", neighbour_rules.ports_free(cluster, relations.ports)
        if enabled.pod_affinity and (wanted := relations.required_affinity):
            beside = neighbour_rules.beside_required(cluster, pod, wanted)
            yield "not matching the pod affinity", beside
        for term in relations.terms if enabled.pod_affinity else ():
            if term.required and term.weight < 0:
                clear = neighbour_rules.picked_nearby(cluster, term) == 0
                yield "not matching the pod anti-affinity", clear
        if enabled.spread and (spreads := [s for s in relations.spreads if s.required]):
            yield "beyond the topology spread", neighbour_rules.within_skew(cluster, pod, spreads)
