"""The plugin `nodeorder`."""

import numpy as np
from pydantic import Field

from volcano_py.api.quantity import CPU, MEMORY, PODS
from volcano_py.cluster.arrays import RULED_OUT, Mask, Scores
from volcano_py.cluster.nodes.selection import matching_term
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.pods.shape import Shape
from volcano_py.scheduling.framework.arguments import Arguments, Number
from volcano_py.scheduling.framework.base import Plugin
from volcano_py.scheduling.framework.hooks import Load
from volcano_py.scheduling.plugins.kubernetes import neighbour_rules, node_rules

# Images below the first size are as good as present; above the second, size stops mattering.
_SMALL_IMAGE, _LARGE_IMAGE = 23 * 2**20, 1000 * 2**20


class NodeOrderArguments(Arguments):
    least_requested: Number = Field(
        1, alias="leastrequested.weight", description="Prefers empty nodes."
    )
    most_requested: Number = Field(
        0, alias="mostrequested.weight", description="Prefers full nodes."
    )
    balanced: Number = Field(
        1,
        alias="balancedresource.weight",
        description="Prefers nodes whose CPU and memory are equally used.",
    )
    node_affinity: Number = Field(
        2, alias="nodeaffinity.weight", description="Preferred node affinity."
    )
    pod_affinity: Number = Field(
        2, alias="podaffinity.weight", description="Preferred pod affinity and anti-affinity."
    )
    taints: Number = Field(
        3, alias="tainttoleration.weight", description="Avoids PreferNoSchedule taints."
    )
    images: Number = Field(
        1, alias="imagelocality.weight", description="Prefers nodes that have the pod's images."
    )
    spread: Number = Field(
        2, alias="podtopologyspread.weight", description="ScheduleAnyway spread constraints."
    )


class NodeOrder(Plugin[NodeOrderArguments]):
    """kube-scheduler's scores. Each spans 100 points before its weight; offsets are left out."""

    name = "nodeorder"
    arguments_model = NodeOrderArguments
    serves_agents = True

    def score_load(self, shape: Shape, load: Load) -> Scores | None:
        weights = self.arguments
        fuller = 100 * (weights.most_requested - weights.least_requested)
        if not (fuller or weights.balanced):
            return None
        if CPU not in shape.request and MEMORY not in shape.request:
            # Such pods change neither, and would otherwise all pile onto one node.
            return fuller / 3 * (load[CPU] + load[MEMORY] + load[PODS])
        cpu, memory = load[CPU], load[MEMORY]
        return fuller / 2 * (cpu + memory) - 50 * weights.balanced * np.abs(cpu - memory)

    def score_nodes(self, shape: Shape, eligible: Mask) -> Scores:
        nodes, weights = self.cluster.nodes, self.arguments
        liked = np.zeros(len(nodes))
        for weight, term in shape.preferred_nodes:
            liked += weight * matching_term(nodes, term)
        disliked = node_rules.untolerated(nodes, shape, lambda t: t.effect == "PreferNoSchedule")
        return (
            weights.node_affinity * _of_highest(liked, eligible)
            - weights.taints * _of_highest(disliked, eligible)
            + weights.images * self._image_locality(shape)
        )

    def score_by_neighbours(self, pod: Pod, scores: Scores) -> Scores | None:
        cluster, relations = self.cluster, pod.relations
        theirs = cluster.affinity_index.terms_about(pod)
        if not theirs and not relations:
            return None
        pull = np.zeros(len(scores))
        for term in theirs:
            if term.weight > 0 or not term.required:
                pull += term.weight * neighbour_rules.carriers_nearby(cluster, term)
        for term in relations.terms if relations else ():
            if not term.required:
                pull += term.weight * neighbour_rules.picked_nearby(cluster, term)
        feasible = scores > RULED_OUT
        if not feasible.any():
            return None
        total = self.arguments.pod_affinity * _of_highest(pull - pull[feasible].min(), feasible)
        if relations and (spreads := [s for s in relations.spreads if not s.required]):
            crowded, labelled = neighbour_rules.crowding(cluster, pod, spreads)
            relative = _of_highest(crowded, feasible & labelled)
            best = relative.min(where=feasible & labelled, initial=100)
            total += self.arguments.spread * np.where(labelled, 100 + best - relative, 0)
        return total

    def _image_locality(self, shape: Shape) -> Scores:
        nodes = self.cluster.nodes
        present = np.zeros(len(nodes))
        for image in shape.images:
            sizes = nodes.image_sizes(
                image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
            )
            # An image on few nodes counts for less, or all its pods would flock to them.
            present += sizes * np.count_nonzero(sizes) / max(len(nodes), 1)
        largest = _LARGE_IMAGE * max(len(shape.images), 1)
        return np.interp(present, (_SMALL_IMAGE, largest), (0, 100))


def _of_highest(values: Scores, among: Mask) -> Scores:
    highest = values.max(where=among, initial=0)
    return values * (100 / highest if highest else 0)
