"""The API server's part in a dry run: it names, defaults and refuses new objects."""

from itertools import count
from typing import Any

from volcano_py.api.base import VALID_NAME, Json, Object, object_key
from volcano_py.api.devices import RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE, ResourceClaimTemplate
from volcano_py.api.kinds import Change, Kind
from volcano_py.api.pod import POD, PodObject, Volume
from volcano_py.api.requests import quota_usage
from volcano_py.errors import suggest
from volcano_py.explanation.manifests import Manifest
from volcano_py.explanation.rehearsal import Rehearsal
from volcano_py.explanation.subject import KINDS


class DryRunAdmission:
    def __init__(self, rehearsal: Rehearsal, namespace: str) -> None:
        self.made: dict[tuple[Kind[Any], str], Object] = {}
        self.new_volume_claims: set[str] = set()
        """Where they will be provisioned is not ours to foresee, so pods go without them."""
        self.volumes_left_out = False
        self._rehearsal, self._namespace = rehearsal, namespace
        self._numbers = count()

    def named(self, manifest: Manifest, *, namespaced: bool) -> Json:
        """The manifest with the metadata of an object that has just been created."""
        given = manifest.read(Object, manifest.body).metadata
        prefix = manifest.body["metadata"].get("generateName")
        if not (given.name or prefix):
            raise manifest.error("is required", "metadata", "name")
        metadata = {
            "name": given.name or f"{prefix}{next(self._numbers):05}",
            "namespace": (given.namespace or self._namespace) if namespaced else "",
            "labels": given.labels,
            "annotations": given.annotations,
            "ownerReferences": [owner.wire() for owner in given.owner_references],
        }
        for field in ("name", "namespace"):
            if metadata[field] and not VALID_NAME.fullmatch(str(metadata[field])):
                raise manifest.error("use lower case, digits, '-' and '.'", "metadata", field)
        return self.stamped(manifest.body | {"metadata": metadata})

    def stamped(self, body: Json) -> Json:
        """Each is a little younger than the last, so that the file's order breaks ties."""
        number = next(self._numbers)
        stamps = {"uid": f"new-{number}", "creationTimestamp": self._rehearsal.now + number / 1e5}
        return body | {"metadata": body["metadata"] | stamps}

    def create(self, manifest: Manifest, kind: Kind[Any], body: Json) -> Change[Any]:
        seen = manifest.read(kind.model, body)
        identity = kind, seen.metadata.key
        if identity in self._rehearsal.objects or identity in self.made:
            raise taken(manifest, kind.name, seen.metadata.key)
        self.made[identity] = seen
        return Change(*identity, seen)

    def create_pod(self, manifest: Manifest, body: Json) -> list[Change[Any]]:
        """Give the claims that its templates make, and then the pod."""
        pod, cluster = manifest.read(PodObject, body), self._rehearsal.cluster
        quota_usage(pod.spec)
        if pod.spec.node_name:
            raise manifest.error("a pod with a nodeName is not scheduled; remove it", "spec")
        if (scheduler := pod.spec.scheduler_name) not in cluster.scheduler_names:
            ours = " or ".join(sorted(cluster.scheduler_names))
            raise manifest.error(f"the schedulerName is {scheduler!r}; set it to {ours}", "spec")
        classes, name = cluster.gangs.priorities.classes, pod.spec.priority_class_name
        if name and name not in classes:
            raise manifest.error(f"no PriorityClass {name!r}; {suggest(name, classes)}", "spec")
        chosen = cluster.gangs.priorities.find(name)
        spec = body["spec"] | {"priority": chosen.value if chosen else 0}
        if chosen and chosen.preemption_policy:
            spec["preemptionPolicy"] = chosen.preemption_policy
        spec["volumes"] = [v.wire() for v in pod.spec.volumes if not self._is_new(pod, v)]
        self.volumes_left_out |= len(spec["volumes"]) < len(pod.spec.volumes)
        claims = {
            entry["name"]: self._claim(manifest, pod, entry["name"], template)
            for entry in spec.get("resourceClaims", ())
            if (template := entry.get("resourceClaimTemplateName"))
        }
        made = [{"name": n, "resourceClaimName": f"{pod.metadata.name}-{n}"} for n in claims]
        body = body | {"spec": spec, "status": {"resourceClaimStatuses": made}}
        return [*claims.values(), self.create(manifest, POD, body)]

    def _is_new(self, pod: PodObject, volume: Volume) -> bool:
        if source := volume.persistent_volume_claim:
            return object_key(pod.metadata.namespace, source.claim_name) in self.new_volume_claims
        return volume.ephemeral is not None

    def _claim(self, manifest: Manifest, pod: PodObject, entry: str, name: str) -> Change[Any]:
        namespace = pod.metadata.namespace
        template = self._rehearsal.objects.get((RESOURCE_CLAIM_TEMPLATE, f"{namespace}/{name}"))
        if not isinstance(template, ResourceClaimTemplate):
            raise manifest.error(f"no ResourceClaimTemplate {namespace}/{name}", "spec")
        metadata = {
            "namespace": namespace,
            "name": f"{pod.metadata.name}-{entry}",
            "ownerReferences": [POD.as_controller(pod.metadata.name, pod.metadata.uid)],
        }
        body = {"metadata": metadata, "spec": template.spec.spec.wire()}
        return self.create(manifest, RESOURCE_CLAIM, self.stamped(body))


def taken(manifest: Manifest, kind: str, key: str) -> Exception:
    what = "it" if kind in KINDS else "one of its pods"
    problem = f"{kind} {key} exists already; explain {what} by name, or rename this one"
    return manifest.error(problem, "metadata", "name")
