"""The base class of plugins."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from volcano_py.cluster.arrays import Counts, Scores
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.nodes.nodes import Description
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.pods.shape import Shape
from volcano_py.scheduling.framework.arguments import Arguments

A = TypeVar("A", bound=Arguments)


class Plugin(Generic[A]):
    """A policy that a config can list. Add any of the methods in `hooks.py` to take part.

    It is built when the config is loaded, and again when it is reloaded.
    """

    name: ClassVar[str]
    arguments_model: ClassVar[type[Arguments]] = Arguments
    excludes: ClassVar[tuple[str, ...]] = ()
    """Plugins that cannot be listed beside this one."""
    hierarchical: ClassVar[bool] = False
    """Whether it takes the flag `enableHierarchy`."""
    needs_action: ClassVar[str] = ""
    """An action without which it would do nothing."""
    needs_metrics: ClassVar[bool] = False
    """Whether it needs the config's top-level key `metrics`."""
    measures: ClassVar[bool] = False
    """Whether it goes by measurements that only the running scheduler has."""
    node_labels: ClassVar[tuple[str, ...]] = ()
    node_annotations: ClassVar[tuple[str, ...]] = ()
    """What a built-in plugin reads of `nodes.described`. A change to anything else wakes nobody."""
    serves_agents: ClassVar[bool] = False
    """Whether the agent scheduler, which has no gangs or queues, can use it."""
    replaceable: ClassVar[bool] = False
    """Set on a built-in plugin whose name another package may have taken in an earlier release."""

    def __init__(self, cluster: Cluster, arguments: A, flags: Mapping[str, bool]) -> None:
        self.cluster = cluster
        self.arguments = arguments
        self.flags = flags
        """The `enable...` keys that the config gives beside the plugin's name."""

    def inherit(self, previous: Any) -> None:
        """Take over what must outlive a reload from the instance that this one replaces."""

    def open_session(self, now: float) -> None:
        """Runs before every session, so its cost must not grow with the number of nodes."""

    def traits_of(self, shape: Shape) -> Any:
        """What this plugin's `pod_traits` gave for the pods of the shape."""
        return next((value for name, value in shape.traits if name == self.name), None)

    def gang_of(self, pod: Pod) -> Gang:
        """The gang of a pod that a hook was given."""
        gang = self.cluster.gangs.of(pod)
        assert gang, "hooks are given only our own pods"
        return gang

    def per_node(
        self, key: Hashable, read: Callable[[Description], Any], kind: type
    ) -> NDArray[Any]:
        """What `read` gives for each node, as an array of `kind`. Cached until a node changes."""
        nodes = self.cluster.nodes
        return nodes.derived(
            ("plugin", self.name, key), lambda: np.array([*map(read, nodes.described)], kind)
        )

    def as_scores(self, by_node: Mapping[str, float]) -> Scores:
        """Turn numbers by node name into an array in the order of scores, with 0 for the rest."""
        nodes = self.cluster.nodes
        values = np.zeros(len(nodes))
        for name, value in by_node.items():
            if (node := nodes.by_name.get(name)) and node.row >= 0:
                values[node.row] = value
        return values

    def room(self, resource: str) -> Counts:
        """What is free on each node. It changes with every pod, so only per-pod hooks may ask."""
        nodes = self.cluster.nodes
        if resource not in nodes.resources:
            return np.zeros(len(nodes), np.int64)
        free: Counts = nodes.free[nodes.resources[resource]].copy()
        return free

    def answers_changed(self) -> None:
        """Have every filter, score, veto and refusal worked out again.

        Call it from `open_session` or from a background task, when state of your own has changed.
        """
        self.cluster.rules_changed()

    def scores_changed(self) -> None:
        """As `answers_changed`, but only for scores, so no gang that waits is tried again."""
        self.cluster.nodes.score_revision += 1

    def wake_at(self, gang: Gang, time: float) -> None:
        """Have a gang that is being refused tried again at this time."""
        self.cluster.scheduling_queue.set_alarm(gang, time)

    def wake_when(self, gang: Gang, subject: Hashable, condition: Callable[[], bool]) -> None:
        """Have a gang that is being refused tried again once the condition holds.

        The condition is checked in every session, once for all gangs that name the same subject.
        """
        self.cluster.scheduling_queue.wake_when(gang, (self.name, subject), condition)
