"""The ways of naming a gang, with one GroupSource for each. To add an API, list its source here."""

from volcano_py.api.pod import PodObject
from volcano_py.cluster.gangs.sources.base import GroupSource, OtherApi
from volcano_py.cluster.gangs.sources.coscheduling import Coscheduling
from volcano_py.cluster.gangs.sources.native import Native
from volcano_py.cluster.gangs.sources.volcano import Volcano

OTHER_APIS: tuple[type[OtherApi], ...] = (Coscheduling, Native)
_NAMING: tuple[type[GroupSource], ...] = (Volcano, *OTHER_APIS)


def named_group(pod: PodObject) -> str | None:
    """The name of the group that the pod says it belongs to."""
    for source in _NAMING:
        if name := source.name_in(pod):
            return name
    return None
