"""Refuses a HyperNode whose selectors cannot be evaluated."""

from volcano_py.api.hypernode import HYPER_NODE, HyperNode
from volcano_py.controllers.base import Validator


class HyperNodeValidator(Validator[HyperNode]):
    """The shape of the tree is not judged: to move a member takes two writes, in either order."""

    kind = HYPER_NODE

    async def problems(self, old: HyperNode | None, new: HyperNode | None) -> list[str]:
        if new is None or (old and old.spec == new.spec):
            return []
        return new.spec.problems()
