"""The plugin `binpack`."""

from pydantic import Field

from volcano_py.plugin import Load, Number, Plugin, ResourceWeights, Scores, Shape


class BinpackArguments(ResourceWeights):
    prefix = "binpack"

    weight: Number = Field(1, alias="binpack.weight", description="The weight of the whole score.")
    cpu: Number = Field(1, alias="binpack.cpu", description="The weight of CPU.")
    memory: Number = Field(1, alias="binpack.memory", description="The weight of memory.")
    resources: str = Field(
        "",
        alias="binpack.resources",
        description="Further resources, with commas. `binpack.resources.NAME` weighs one.",
    )


class Binpack(Plugin[BinpackArguments]):
    """Prefers the fullest node, by the weighted resources that the pod asks for."""

    name = "binpack"
    arguments_model = BinpackArguments
    serves_agents = True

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
