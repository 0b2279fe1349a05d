"""A Queue's budgets: how many accelerator-hours it may use in a day, a week or a month."""

from datetime import UTC, date, datetime, timedelta
from typing import Literal, TypeAlias

from pydantic import Field

from volcano_py.api.base import Model, Name, Timestamp, stored

Period: TypeAlias = Literal["day", "week", "month"]
BudgetState: TypeAlias = Literal["Available", "Warning", "Spent"]

MAX_BUDGETS = 32
WARNING_SHARE = 0.8


class QueueBudget(Model):
    """What a queue and all queues under it may use in each period."""

    accelerator_hours: float = Field(ge=0, description="The hours of each period.")
    period: Period = Field(description="A calendar day, week (from Monday) or month, in UTC.")
    model: Name = Field("", description="Counts only this accelerator model. Unset: all.")
    when_spent: Literal["Wait", "Borrow"] = stored(
        "Wait",
        description="Wait: new work waits for the next period."
        " Borrow: it runs only on idle accelerators, and is reclaimed first.",
    )

    def state(self, used_hours: float) -> BudgetState:
        if used_hours >= self.accelerator_hours:
            return "Spent"
        return "Warning" if used_hours >= WARNING_SHARE * self.accelerator_hours else "Available"


class BudgetStatus(Model):
    """How much of one budget is used in the current period."""

    period: Period
    model: Name = ""
    accelerator_hours: float = Field(0, description="As in the spec.")
    used_hours: float = 0
    state: BudgetState = Field("Available", description="Warning from 80%.")
    spent_at: Timestamp | None = None
    resets_at: Timestamp = Field(description="When the period ends.")


def period_of(day: date, period: Period) -> tuple[date, date]:
    """The first day of the period that holds `day`, and the first day of the next."""
    if period == "month":
        first = day.replace(day=1)
        return first, (first + timedelta(days=31)).replace(day=1)
    first = day - timedelta(days=day.weekday() if period == "week" else 0)
    return first, first + timedelta(days=7 if period == "week" else 1)


def day_of(time: float) -> date:
    return datetime.fromtimestamp(time, UTC).date()


def start_of(day: date) -> int:
    return int(datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp())
