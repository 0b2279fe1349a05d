"""What a Queue's status should say about its budgets."""

from volcano_py.accounting.ledger import UsageLedger
from volcano_py.api.base import rfc3339
from volcano_py.api.budget import BudgetStatus, QueueBudget, day_of, period_of, start_of
from volcano_py.api.queue import QueueObject

_DIGITS = 6


def budget_statuses(queue: QueueObject, ledger: UsageLedger, now: float) -> list[BudgetStatus]:
    return [_status(queue, budget, ledger, now) for budget in queue.spec.budgets]


def _status(
    queue: QueueObject, budget: QueueBudget, ledger: UsageLedger, now: float
) -> BudgetStatus:
    first, following = period_of(day_of(now), budget.period)
    used = round(ledger.used(queue.metadata.name, budget.model, first), _DIGITS)
    status = BudgetStatus(
        period=budget.period,
        model=budget.model,
        accelerator_hours=budget.accelerator_hours,
        used_hours=used,
        state=budget.state(used),
        resets_at=rfc3339(start_of(following)),
    )
    if status.state != "Spent":
        return status
    earlier = (old.spent_at for old in queue.status.budgets if standing(old) == standing(status))
    return status.model_copy(update={"spent_at": next(earlier, None) or rfc3339(now)})


def standing(status: BudgetStatus) -> tuple[object, ...]:
    """A status without its used hours. A change to any of these parts is written at once."""
    return status.period, status.model, status.accelerator_hours, status.state, status.resets_at


def describe(status: BudgetStatus) -> str:
    hours = f"{status.model or 'accelerator'}-hours"
    return (
        f"has used {status.used_hours:,.6g} of its {status.accelerator_hours:,.10g} {hours}"
        f" for the {status.period}; the budget returns at {status.resets_at}"
    )
