"""Writes annotations on a gang's PodGroup, whichever API that belongs to."""

from collections.abc import Mapping

from volcano_py.cluster.gangs.gang import Gang
from volcano_py.kube.client import Client


async def annotate_group(client: Client, gang: Gang, annotations: Mapping[str, str | None]) -> None:
    """A value of None removes its key."""
    if group := gang.definition:
        metadata = {"uid": group.object.metadata.uid, "annotations": annotations}
        await client.patch(group.kind.path_of(gang.key), {"metadata": metadata})
