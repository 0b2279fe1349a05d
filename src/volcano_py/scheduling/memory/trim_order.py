"""Which of an elastic gang's pods go first, by what the gang itself says about them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from volcano_py.cluster.pods.pod import Pod

MAX_SENIORITY = 15

_ROLE_LABELS = ("spark-role", "ray.io/node-type", "training.kubeflow.org/replica-type")
_COORDINATORS = frozenset(
    ("chief", "coordinator", "driver", "head", "launcher", "leader", "master", "mpimaster", "ps")
)


class Standing(NamedTuple):
    """A pod's place in the order in which its gang is trimmed."""

    coordinates: bool = False
    """The others cannot work without it, so it goes only with the whole gang."""
    seniority: int = 0
    """Lower is trimmed first."""


def standings(pods: Sequence[Pod]) -> list[Standing]:
    """A coordinator owns other pods, as a Spark driver does, or has a role such as `master`.

    Of the rest, a lower priority goes first, and then a pod that is not the only one in its role.
    """
    roles = [_role(pod) for pod in pods]
    sizes = Counter(roles)
    owners = {pod.member.controller.uid for pod in pods if pod.member and pod.member.controller}
    keys = [(pod.priority, sizes[role] == 1) for pod, role in zip(pods, roles, strict=True)]
    seniorities = {key: min(rank, MAX_SENIORITY) for rank, key in enumerate(sorted(set(keys)))}
    return [
        Standing(coordinates=True)
        if pod.uid in owners or (role in _COORDINATORS and len(sizes) > 1)
        else Standing(seniority=seniorities[key])
        for pod, role, key in zip(pods, roles, keys, strict=True)
    ]


def _role(pod: Pod) -> str:
    labelled = (pod.labels[label] for label in _ROLE_LABELS if label in pod.labels)
    return (next(labelled, "") or pod.role).lower()
