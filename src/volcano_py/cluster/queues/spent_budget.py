"""The budgets that a Queue's status shows to be spent."""

from collections.abc import Iterator
from typing import NamedTuple

from volcano_py.api.base import read_time, rfc3339
from volcano_py.api.queue import QueueObject


class SpentBudget(NamedTuple):
    queue: str
    hours: float
    period: str
    model: str
    """Empty for all models."""
    waits: bool
    """Whether new work waits. If not, it runs on idle accelerators."""
    since: float
    until: float

    def __str__(self) -> str:
        amount = f"{self.hours:,.10g} {self.model or 'accelerator'}-hours"
        return (
            f"queue/{self.queue} has spent its budget of {amount} for the {self.period},"
            f" which returns at {rfc3339(self.until)}"
        )


def spent_budgets(queue: QueueObject) -> Iterator[SpentBudget]:
    """The spec's amount decides, so raising a budget frees its queue at once."""
    for budget in queue.spec.budgets:
        for status in queue.status.budgets:
            same = (status.period, status.model) == (budget.period, budget.model)
            if same and budget.state(status.used_hours) == "Spent":
                until = read_time(status.resets_at) or 0
                yield SpentBudget(
                    queue.metadata.name,
                    budget.accelerator_hours,
                    budget.period,
                    budget.model,
                    budget.when_spent == "Wait",
                    read_time(status.spent_at) or until,
                    until,
                )
                break
