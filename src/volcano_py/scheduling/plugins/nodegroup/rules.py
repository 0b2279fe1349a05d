"""What a Queue's affinity and annotation say about the groups of nodes."""

from functools import lru_cache
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from volcano_py.plugin import Queue, Resources, parse_resources

LIMITS = "volcano.sh/nodegroup-resource-limits"
_LIMITS = TypeAdapter(dict[str, dict[str, str | int | float]])


class GroupAffinity(NamedTuple):
    """The node groups that a Queue's `spec.affinity` names."""

    required: tuple[str, ...] = ()
    preferred: tuple[str, ...] = ()
    forbidden: tuple[str, ...] = ()
    avoided: tuple[str, ...] = ()

    @classmethod
    def of(cls, queue: Queue, *, inherit: bool) -> "GroupAffinity | None":
        """With `inherit`, a queue that states none has that of its nearest ancestor."""
        while queue.affinity is None and queue.parent and (inherit or queue.namespace):
            queue = queue.parent
        if queue.affinity is None:
            return None
        liked = queue.affinity.node_group_affinity
        disliked = queue.affinity.node_group_anti_affinity
        return cls(
            *((liked.required, liked.preferred) if liked else ((), ())),
            *((disliked.required, disliked.preferred) if disliked else ((), ())),
        )

    @property
    def allowed(self) -> set[str]:
        """As in Volcano, a group that is only avoided may be used, even if it is also forbidden."""
        return ({*self.required, *self.preferred} - set(self.forbidden)) | set(self.avoided)


@lru_cache(maxsize=1024)
def read_limits(text: str) -> dict[str, Resources]:
    """The annotation's amounts by group. Raises ValueError with what is wrong."""
    try:
        groups = _LIMITS.validate_json(text)
    except ValidationError as error:
        example = '{"a100": {"nvidia.com/gpu": "8"}}'
        raise ValueError(f"should be JSON such as {example}") from error
    return {
        group: parse_resources({name: str(amount) for name, amount in amounts.items()})
        for group, amounts in groups.items()
    }
