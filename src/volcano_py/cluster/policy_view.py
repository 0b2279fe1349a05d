"""What the cache needs of the configured plugins, which it otherwise knows nothing about."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol, runtime_checkable

from volcano_py.api.quantity import Resources
from volcano_py.cluster.arrays import Mask
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.refusal import Refusal


class CardPolicy(NamedTuple):
    """How shares of HAMi's cards are chosen on a node."""

    spread: bool = False
    exclusive: tuple[Mapping[str, str], ...] = ()
    """Sets of labels. No two pods that have all of one set share a card."""


@runtime_checkable
class ChoosesCards(Protocol):
    def card_policy(self) -> CardPolicy: ...


class PolicyView:
    """Answers as if no plugin were listed. The scheduler's Policy overrides it."""

    has_traits = False
    """Whether any plugin tells pods apart."""
    card_policy = CardPolicy()

    def assign_traits(self, gang: Gang, pod: Pod) -> None:
        """Give a pending pod the shape that holds what plugins tell it apart by."""

    def over_quota(self, gang: Gang, request: Resources, *, borrowing: bool) -> Refusal | None:
        return None

    def allowed_nodes(self, shape: Shape) -> Mask | None:
        """The nodes that the filters let the shape use, whatever their load. None is all."""
        return None

    def placed(self, pod: Pod) -> None:
        """The pod has come to a node, perhaps only in a trial."""

    def unplaced(self, pod: Pod) -> None:
        """The pod is about to leave its node, perhaps only in a trial."""
