"""Makes the ResourceClaim for a pod's extended resources, as kube-scheduler does."""

from http import HTTPStatus

from volcano_py.api.base import Json, object_key, split_key
from volcano_py.api.devices import FINALIZER, RESOURCE_CLAIM, ResourceClaim
from volcano_py.api.extended_resources import CLAIM_ANNOTATION
from volcano_py.api.pod import POD
from volcano_py.cluster.supplies.devices.extended import ImpliedClaimWrite
from volcano_py.cluster.supplies.devices.supply import ClaimWrite
from volcano_py.kube.client import ApiError, Client
from volcano_py.runtime.binding.claim_writer import ClaimPreparer
from volcano_py.runtime.binding.commits import Preparer

_STATUS_FIELD = "extendedResourceClaimStatus"


class ImpliedClaimPreparer(Preparer[ImpliedClaimWrite]):
    """A claim that an earlier try left behind is used again if it asks the same, else replaced."""

    handles = ImpliedClaimWrite

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._claims = ClaimPreparer(client)

    async def write(self, write: ImpliedClaimWrite) -> None:
        if write.assignment is None:
            await self._tell_kubelet(write, None)
            if left_over := await self._read(write):
                await self._delete(left_over)
            return
        claim = await self._create(write)
        await self._claims.write(ClaimWrite(claim, write.assignment, (write.pod,), ours=True))
        mappings = [mapping for request in write.requests for mapping in request.mappings]
        status = {"resourceClaimName": claim.metadata.name, "requestMappings": mappings}
        if not await self._tell_kubelet(write, status):
            problem = "Kubernetes' feature gate DRAExtendedResource is off"
            raise ApiError(HTTPStatus.UNPROCESSABLE_ENTITY, problem)

    async def undo(self, write: ImpliedClaimWrite) -> None:
        """The claim stays, without devices, and goes with its pod."""
        if write.assignment and (claim := await self._read(write)):
            await self._claims.undo(ClaimWrite(claim, write.assignment, (write.pod,), ours=True))

    async def _create(self, write: ImpliedClaimWrite) -> ResourceClaim:
        manifest = claim_manifest(write)
        try:
            return ResourceClaim.model_validate(await self.client.create(RESOURCE_CLAIM, manifest))
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT or not (claim := await self._read(write)):
                raise
        if claim.spec.model_dump() == ResourceClaim.model_validate(manifest).spec.model_dump():
            return claim
        await self._delete(claim)
        return ResourceClaim.model_validate(await self.client.create(RESOURCE_CLAIM, manifest))

    async def _read(self, write: ImpliedClaimWrite) -> ResourceClaim | None:
        """None also if a claim of that name is not the pod's."""
        seen = await self.client.find(RESOURCE_CLAIM.path_of(write.key))
        claim = ResourceClaim.model_validate(seen) if seen else None
        owner = claim.metadata.controller if claim else None
        return claim if owner and owner.uid == write.pod.uid else None

    async def _delete(self, claim: ResourceClaim) -> None:
        metadata, path = claim.metadata, RESOURCE_CLAIM.path_of(claim.metadata.key)
        if FINALIZER in metadata.finalizers:
            others = [each for each in metadata.finalizers if each != FINALIZER]
            patch = {"resourceVersion": metadata.resource_version, "finalizers": others}
            await self.client.patch(path, {"metadata": patch})
        await self.client.delete(path, metadata.uid)

    async def _tell_kubelet(self, write: ImpliedClaimWrite, status: Json | None) -> bool:
        """Say whether the pod has the field now. Without its gate, the API server drops it."""
        key = object_key(split_key(write.key)[0], write.pod.name)
        patch = {"metadata": {"uid": write.pod.uid}, "status": {_STATUS_FIELD: status}}
        written = await self.client.patch(POD.path_of(key, "status"), patch)
        return _STATUS_FIELD in written["status"]


def claim_manifest(write: ImpliedClaimWrite) -> Json:
    namespace, name = split_key(write.key)
    requests = [
        {"name": each.name, "exactly": {"deviceClassName": device_class, "count": each.devices}}
        for each, device_class in write.requests.items()
    ]
    return {
        "apiVersion": RESOURCE_CLAIM.api_version,
        "kind": RESOURCE_CLAIM.name,
        "metadata": {
            "namespace": namespace,
            "name": name,
            "annotations": {CLAIM_ANNOTATION: "true"},
            "ownerReferences": [POD.as_controller(write.pod.name, write.pod.uid)],
            "finalizers": [FINALIZER],
        },
        "spec": {"devices": {"requests": requests}},
    }
