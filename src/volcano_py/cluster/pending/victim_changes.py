"""What has happened that could change who may be evicted.

A pod that starts frees no room, and so wakes no gang. But it is a new victim, and it may take its
queue over its share. So the eviction planner looks again at the gangs that such a change concerns.
"""

from volcano_py.api.quantity import Resources
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pending.hints import ANY_DEVICE, ANY_RESOURCE, Hint, UseOf
from volcano_py.cluster.pending.waiting_shapes import WaitingShapes, add_on_node


class VictimChanges:
    """The changes since the planner last looked. False if there are none."""

    def __init__(self) -> None:
        self._on_nodes: dict[str, Resources | None] = {}
        self._resources: set[str] = set()
        self._anything = False

    def __bool__(self) -> bool:
        return bool(self._anything or self._on_nodes or self._resources)

    def note(self, amounts: Resources | None, node: str = "") -> None:
        """So much was taken or given back. With `node`, it may now be had there by eviction.

        None stands for a node that is new or has changed.
        """
        self._resources.update(amounts or ())
        if node:
            add_on_node(self._on_nodes, node, amounts)

    def note_gang(self, gang: Gang) -> None:
        """For all that a gang holds, since its pods may have to go together."""
        self._resources.update(gang.allocated)
        if gang.with_costs:
            self._resources.add(ANY_DEVICE)

    def note_anything(self) -> None:
        self._anything = True

    def take(self, shapes: WaitingShapes) -> list[Hint] | None:
        """Forget the changes, and give the hints of the gangs concerned. None stands for all."""
        hints: list[Hint] | None = None
        if not self._anything:
            uses = map(UseOf, [*sorted(self._resources), ANY_RESOURCE])
            hints = [*uses, *shapes.held_back_by(self._on_nodes)]
        self._on_nodes, self._resources, self._anything = {}, set(), False
        return hints
