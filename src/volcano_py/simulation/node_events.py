"""Takes simulated nodes down and brings them back, as Kubernetes and an administrator would."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from volcano_py.api import keys
from volcano_py.api.kinds import Change
from volcano_py.api.maintenance import Window, format_windows
from volcano_py.api.node import NODE, NodeObject, NodeTaint
from volcano_py.api.outage import UNREACHABLE
from volcano_py.cluster.cache import Cluster
from volcano_py.simulation.clock import Clock
from volcano_py.simulation.simulated_cluster import SimulatedCluster

FAULT = "fault"
DRAIN = "drain"
_TAINTS = {
    FAULT: NodeTaint(key=UNREACHABLE, effect="NoExecute"),
    DRAIN: NodeTaint(key="node.kubernetes.io/unschedulable", effect="NoSchedule"),
}


class NodeEvents:
    """All maintenance windows are announced at the start. When one begins, its node is drained."""

    def __init__(
        self,
        site: SimulatedCluster,
        cluster: Cluster,
        clock: Clock,
        stop: Callable[[str, str], None],
    ) -> None:
        """`stop` is given the key of each of our pods on such a node, and FAULT or DRAIN."""
        self._cluster = cluster
        self._stop = stop
        self._nodes: dict[str, NodeObject] = {
            each.key: each.object
            for each in site.state.objects
            if each.kind is NODE and each.object
        }
        for cause, downtimes in ((FAULT, site.faults), (DRAIN, site.maintenance)):
            for node, start, end in downtimes:
                # Set again when it is due, so that the jobs which end in that second go first.
                take_down = partial(clock.at, clock.start, partial(self._take_down, node, cause))
                clock.at(clock.start + start, take_down)
                clock.at(clock.start + end, partial(self._bring_back, node, cause))
        windows = defaultdict(list)
        for node, start, end in site.maintenance:
            windows[node].append(Window(clock.start + start, clock.start + end))
        for node, own in windows.items():
            metadata = self._nodes[node].metadata
            annotations = metadata.annotations | {keys.MAINTENANCE: format_windows(own)}
            self._update(node, metadata=metadata.model_copy(update={"annotations": annotations}))

    def _take_down(self, name: str, cause: str) -> None:
        self._set_taints(name, *self._nodes[name].spec.taints, _TAINTS[cause])
        for key, pod in sorted(self._cluster.nodes.by_name[name].pods.items()):
            if pod.member:
                self._stop(key, cause)

    def _bring_back(self, name: str, cause: str) -> None:
        self._set_taints(name, *(t for t in self._nodes[name].spec.taints if t != _TAINTS[cause]))

    def _set_taints(self, name: str, *taints: NodeTaint) -> None:
        self._update(name, spec=self._nodes[name].spec.model_copy(update={"taints": taints}))

    def _update(self, name: str, **fields: object) -> None:
        node = self._nodes[name] = self._nodes[name].model_copy(update=fields)
        self._cluster.apply(Change(NODE, name, node))
