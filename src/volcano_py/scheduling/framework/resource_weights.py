"""Arguments that weigh resources, in Volcano's flat spelling."""

from functools import cached_property
from typing import ClassVar, Self

from pydantic import TypeAdapter, ValidationError, model_validator
from pydantic_core import InitErrorDetails, PydanticCustomError

from volcano_py.api.quantity import CPU, MEMORY
from volcano_py.scheduling.framework.arguments import Arguments, Number

_WEIGHTS = TypeAdapter(dict[str, Number])


class ResourceWeights(Arguments, extra="allow"):
    """`<prefix>.resources` lists further resources, and `<prefix>.resources.<name>` weighs one.

    A subclass gives the fields their aliases.
    """

    prefix: ClassVar[str]

    cpu: Number = 1
    memory: Number = 1
    resources: str = ""

    @cached_property
    def by_resource(self) -> dict[str, float]:
        """Only those that weigh something."""
        given = _WEIGHTS.validate_python(self.model_extra)
        weights = {name: given.get(key, 1) for key, name in self._keys().items()}
        return {n: w for n, w in ({CPU: self.cpu, MEMORY: self.memory} | weights).items() if w}

    def _keys(self) -> dict[str, str]:
        names = filter(None, map(str.strip, self.resources.split(",")))
        return {f"{self.prefix}.resources.{name}": name for name in names}

    @model_validator(mode="after")
    def _check_further_keys(self) -> Self:
        further = self.model_extra or {}
        for key in sorted(further.keys() - self._keys().keys()):
            problem = InitErrorDetails(type="extra_forbidden", loc=(key,), input=further[key])
            if key.startswith(f"{self.prefix}.resources."):
                template = "weighs a resource that is not in {key}; list it there"
                listing = {"key": f"{self.prefix}.resources"}
                problem["type"] = PydanticCustomError("unlisted", template, listing)
                problem["input"] = {}  # So that the message does not blame the weight.
            raise ValidationError.from_exception_data(type(self).__name__, [problem])
        _WEIGHTS.validate_python(self.model_extra)
        return self
