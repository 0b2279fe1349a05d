"""The base class of plugins."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, ClassVar, Generic, TypeVar

from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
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

    def answers_changed(self) -> None:
        """Have every filter, score, veto and refusal worked out again.

        Call it from `open_session` or from a background task, when state of your own has changed.
        """
        self.cluster.rules_changed()

    def scores_changed(self) -> None:
        """As `answers_changed`, but only for scores, so no gang that waits is tried again."""
        self.cluster.nodes.revision += 1

    def wake_at(self, gang: Gang, time: float) -> None:
        """Have a gang that is being refused tried again at this time."""
        self.cluster.scheduling_queue.set_alarm(gang, time)

    def wake_when(self, gang: Gang, subject: Hashable, condition: Callable[[], bool]) -> None:
        """Have a gang that is being refused tried again once the condition holds.

        The condition is checked in every session, once for all gangs that name the same subject.
        """
        self.cluster.scheduling_queue.wake_when(gang, (self.name, subject), condition)
