"""The part of a PodDisruptionBudget that we read."""

from pydantic import Field

from volcano_py.api.base import Model, Object
from volcano_py.api.kinds import Kind
from volcano_py.api.selectors import LabelSelector


class BudgetSpec(Model):
    selector: LabelSelector | None = None
    min_available: int | str | None = None


class DisruptionBudgetStatus(Model):
    observed_generation: int = 0
    disruptions_allowed: int = 0
    current_healthy: int = 0


class DisruptionBudget(Object):
    spec: BudgetSpec = Field(default_factory=BudgetSpec)
    status: DisruptionBudgetStatus = Field(default_factory=DisruptionBudgetStatus)


DISRUPTION_BUDGET = Kind(
    "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", DisruptionBudget
)
