"""The plugin's arguments, and the annotations with which a pod overrides them."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, NamedTuple, Self

from pydantic import Field, TypeAdapter, ValidationError, field_validator, model_validator

from volcano_py.plugin import Arguments, Number

TYPE_KEY = "volcano.sh/resource-strategy-scoring-type"
WEIGHTS_KEY = "volcano.sh/resource-strategy-weight"

_PACK, _SPREAD = "MostAllocated", "LeastAllocated"
_WEIGHTS = TypeAdapter(dict[str, Number])
_MILLICORES, _GIGABYTE = 1000, 10**9


class Strategy(NamedTuple):
    resource: str
    packs: bool
    weight: float


class _Resource(Arguments):
    type: Literal["MostAllocated", "LeastAllocated"] = "LeastAllocated"
    weight: Number = 1


class _ScarceResources(Arguments):
    enable: bool = Field(False, description="Turns this part on.")
    resources: str = Field("", description="The scarce resources, with commas.")

    @property
    def scarce(self) -> list[str]:
        return list(filter(None, map(str.strip, self.resources.split(",")))) if self.enable else []


class ScarceResourceAvoidance(_ScarceResources):
    weight: Number = Field(1, description="The weight of this score.")
    weights: dict[str, Number] = Field(
        {}, alias="resourceWeight", description="By resource; 1 for one that is left out."
    )


class Proportional(_ScarceResources):
    proportions: dict[str, Number] = Field(
        {},
        alias="resourceProportion",
        description="`NAME.cpu` in cores and `NAME.memory` in GB, kept for each idle NAME; else 1.",
    )

    def kept_for(self, resource: str) -> dict[str, float]:
        """What one idle unit of the resource keeps free, in the units of a request."""
        units = {"cpu": _MILLICORES, "memory": _GIGABYTE}
        return {
            name: unit * self.proportions.get(f"{resource}.{name}", 1)
            for name, unit in units.items()
        }

    @model_validator(mode="after")
    def _cpu_or_memory(self) -> Self:
        for key in self.proportions:
            if not key.endswith((".cpu", ".memory")):
                raise ValueError(f"{key!r} in resourceProportion should end in .cpu or .memory")
        return self


class ResourceStrategyArguments(Arguments):
    weight: Number = Field(
        10, alias="resourceStrategyFitWeight", description="The weight of packing and spreading."
    )
    resources: dict[str, _Resource] = Field(
        {},
        description="By resource, a `type` of MostAllocated or LeastAllocated, and a `weight`. "
        "A name may end in `*`. With none, CPU and memory are spread.",
    )
    sra: ScarceResourceAvoidance = ScarceResourceAvoidance()
    proportional: Proportional = Proportional()

    def strategy_for(self, resource: str) -> Strategy | None:
        """An exact name beats a pattern, and a longer pattern a shorter one."""
        given = self.resources or {"cpu": _Resource(), "memory": _Resource()}
        patterns = (key for key in given if key.endswith("*") and resource.startswith(key[:-1]))
        found = given.get(resource) or given.get(max(patterns, key=len, default=resource))
        # As in Volcano, a weight of 0 counts as none given.
        return Strategy(resource, found.type == _PACK, found.weight or 1) if found else None

    @field_validator("resources")
    @classmethod
    def _patterns_are_prefixes(cls, resources: dict[str, _Resource]) -> dict[str, _Resource]:
        for name in resources:
            if name == "*" or "*" in name[:-1]:
                raise ValueError(f"{name!r} should be a name, or a prefix and one final *")
        return resources


def own_strategies(annotations: Mapping[str, str]) -> tuple[Strategy, ...] | None:
    """None if the pod does not override the config. A wrong override scores nothing."""
    if scoring_type := annotations.get(TYPE_KEY):
        return _read(scoring_type, annotations.get(WEIGHTS_KEY, ""))
    return None


@lru_cache(maxsize=256)
def _read(scoring_type: str, weights: str) -> tuple[Strategy, ...]:
    if scoring_type not in (_PACK, _SPREAD):
        return ()
    try:
        given = sorted(_WEIGHTS.validate_json(weights).items())
    except ValidationError:
        return ()
    return tuple(Strategy(name, scoring_type == _PACK, weight) for name, weight in given if weight)
