"""Tells Kubernetes' volume controller and the provisioners what was chosen for a claim."""

from http import HTTPStatus

from volcano_py.api.base import Json, split_key
from volcano_py.api.storage import BOUND_BY_CONTROLLER, SELECTED_NODE, VOLUME, VOLUME_CLAIM
from volcano_py.cluster.supplies.volumes.supply import Choice
from volcano_py.kube.client import ApiError
from volcano_py.runtime.binding.commits import Preparer

_UNDO_ATTEMPTS = 3


class VolumePreparer(Preparer[Choice]):
    """Every write names the version that it was decided on, so it overwrites no one's choice."""

    handles = Choice

    async def write(self, choice: Choice) -> None:
        try:
            await self.client.patch(_path(choice), _patch(choice, choice.version, made=True))
        except ApiError as error:
            # An earlier attempt, or the plan of a pod that shares the claim, may have written it.
            if error.status != HTTPStatus.CONFLICT or not await self._showing(choice):
                raise

    async def undo(self, choice: Choice) -> None:
        """A claim that has its volume keeps it: only its owner may delete the data."""
        for attempts_left in reversed(range(_UNDO_ATTEMPTS)):
            seen = await self._showing(choice)
            if not seen or seen["status"].get("phase") not in ("Available", "Pending"):
                return
            try:
                version = seen["metadata"]["resourceVersion"]
                await self.client.patch(_path(choice), _patch(choice, version, made=False))
                return
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT or not attempts_left:
                    raise

    async def _showing(self, choice: Choice) -> Json | None:
        """Get the object, if it shows the choice."""
        seen = await self.client.find(_path(choice))
        if seen is None:
            return None
        if choice.volume:
            return seen if seen["spec"].get("claimRef", {}).get("uid") == choice.claim_uid else None
        metadata = seen["metadata"]
        shown = metadata["uid"], metadata.get("annotations", {}).get(SELECTED_NODE)
        return seen if shown == (choice.claim_uid, choice.node) else None


def _path(choice: Choice) -> str:
    return VOLUME.path_of(choice.volume) if choice.volume else VOLUME_CLAIM.path_of(choice.claim)


def _patch(choice: Choice, version: str, *, made: bool) -> Json:
    key, value = (BOUND_BY_CONTROLLER, "yes") if choice.volume else (SELECTED_NODE, choice.node)
    metadata = {"resourceVersion": version, "annotations": {key: value if made else None}}
    if not choice.volume:
        return {"metadata": metadata}
    namespace, name = split_key(choice.claim)
    reference = {"apiVersion": "v1", "kind": VOLUME_CLAIM.name, "uid": choice.claim_uid}
    reference |= {"namespace": namespace, "name": name}
    return {"metadata": metadata, "spec": {"claimRef": reference if made else None}}
