"""What the checks of a cluster share: lists that may be empty, and the parts of a workload."""

from collections.abc import AsyncIterator, Iterable
from http import HTTPStatus
from typing import Any

from volcano_py.api.base import Json, Object, object_key
from volcano_py.api.kinds import Kind
from volcano_py.api.pod import POD
from volcano_py.api.unwatched import CONFIG_MAP
from volcano_py.kube.client import ApiError, Client

CHART_SELECTOR = "app.kubernetes.io/name=volcano-py"
CRD = Kind(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
    Object,
    False,
)


async def listed(client: Client, kind: Kind[Any], **selectors: str) -> list[Json]:
    """A kind that the cluster does not serve has no objects."""
    try:
        return await client.items(kind, **selectors)
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return []
        raise


async def pods_of(client: Client, scheduler_names: Iterable[str]) -> list[Json]:
    selectors = (f"spec.schedulerName={name}" for name in sorted(set(scheduler_names)))
    return [pod for each in selectors for pod in await client.items(POD, fieldSelector=each)]


def title(kind: Kind[Any], body: Json) -> str:
    metadata = body["metadata"]
    return f"{kind.name} {object_key(metadata.get('namespace', ''), metadata['name'])}"


def annotations(body: Json) -> dict[str, str]:
    return dict(body["metadata"].get("annotations") or {})


def pod_spec(workload: Json) -> Json:
    spec: Json = workload["spec"]["template"]["spec"]
    return spec


def flags(workload: Json) -> list[tuple[str, str]]:
    """The name and value of each `--name=value` on its containers' command lines."""
    lines = (
        line
        for container in pod_spec(workload)["containers"]
        for line in (*container.get("command", ()), *container.get("args", ()))
    )
    words = (word for line in lines for word in line.split() if word.startswith("-"))
    pairs = (word.lstrip("-").partition("=") for word in words)
    return [(name, value if equals else "true") for name, equals, value in pairs]


def flag_values(workload: Json, name: str) -> list[str]:
    return [value for flag, value in flags(workload) if flag == name]


async def config_maps(client: Client, deployments: Iterable[Json]) -> AsyncIterator[Json]:
    """Those that the Deployments mount or name in a flag, each once."""
    keys: dict[str, None] = {}
    for deployment in deployments:
        namespace = deployment["metadata"]["namespace"]
        volumes = pod_spec(deployment).get("volumes", ())
        names = [volume["configMap"]["name"] for volume in volumes if "configMap" in volume]
        names += [value for flag, value in flags(deployment) if flag.endswith("-configmap")]
        if deployment["metadata"]["name"].endswith("-controllers"):  # Volcano's has no flag for it.
            names.append(deployment["metadata"]["name"].removesuffix("s") + "-configmap")
        keys |= {name if "/" in name else f"{namespace}/{name}": None for name in names}
    for key in keys:
        if found := await client.look_up(CONFIG_MAP, key):
            yield found
