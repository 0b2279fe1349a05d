from pydantic import Field

from volcano_py.cluster.nodes.nodes import Scores
from volcano_py.cluster.pods.shape import Shape
from volcano_py.scheduling.framework.hooks import Load, Number, Plugin
from volcano_py.scheduling.framework.resource_weights import ResourceWeights


class BinpackArguments(ResourceWeights):
    prefix = "binpack"

    weight: Number = Field(1, alias="binpack.weight")
    cpu: Number = Field(1, alias="binpack.cpu")
    memory: Number = Field(1, alias="binpack.memory")
    resources: str = Field("", alias="binpack.resources")


class Binpack(Plugin[BinpackArguments]):
    """Prefers the fullest node, by the weighted resources that the pod asks for."""

    name = "binpack"
    arguments_model = BinpackArguments

    def score_load(self, shape: Shape, load: Load) -> Scores | None:
        offered = self.cluster.nodes.resources
        weights = [
            (name, weight)
            for name, weight in self.arguments.by_resource.items()
            if name in shape.request and name in offered
        ]
        if not weights:
            return None
        scale = 100 * self.arguments.weight / sum(weight for _, weight in weights)
        first, *others = (scale * weight * load[name] for name, weight in weights)
        return sum(others, first)
