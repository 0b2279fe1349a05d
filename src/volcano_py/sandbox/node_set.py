"""The nodes that `volcano-py sandbox` starts with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from volcano_py.api.base import Json
from volcano_py.api.keys import GPU_MODEL
from volcano_py.errors import UserError
from volcano_py.sandbox import devices, manifests

_T = TypeVar("_T")


class GpuModel(NamedTuple):
    name: str
    memory: str = devices.MEMORY


@dataclass(frozen=True)
class NodeSet:
    """Several values of one label, or several GPU models, divide the nodes evenly and in order."""

    count: int
    capacity: Mapping[str, str]
    labels: Mapping[str, Sequence[str]]
    gpu_models: Sequence[GpuModel] = ()
    device_count: int = 0
    shared_devices: bool = False

    def __post_init__(self) -> None:
        for key, values in self._labels.items():
            if len(values) > max(self.count, 1):
                raise UserError(
                    f"{len(values)} values of {key} need at least as many nodes, not {self.count}"
                )

    @property
    def names(self) -> list[str]:
        return [f"node-{number}" for number in range(self.count)]

    def manifests(self) -> list[Json]:
        """The Nodes and, if they have devices, their ResourceSlices and a DeviceClass."""
        made = [devices.device_class()] if self.device_count else []
        for number, name in enumerate(self.names):
            labels = {key: self._share(values, number) for key, values in self._labels.items()}
            made.append(manifests.node(name, resources=self.capacity, labels=labels))
            if self.device_count:
                gpu: Json = {"shared": self.shared_devices}
                if self.gpu_models:
                    gpu["model"], gpu["memory"] = self._share(self.gpu_models, number)
                made.append(devices.gpu_slice(name, self.device_count, **gpu))
        return made

    @property
    def _labels(self) -> dict[str, Sequence[str]]:
        models = [model.name for model in self.gpu_models]
        return dict(self.labels) | ({GPU_MODEL: models} if models else {})

    def _share(self, choices: Sequence[_T], number: int) -> _T:
        """Of A and B on four nodes, the first two get A."""
        return choices[((number + 1) * len(choices) - 1) // self.count]
