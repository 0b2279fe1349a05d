"""Writes how much of each budget is used into its Queue's status, which is what enforces it."""

from collections.abc import Sequence
from functools import partial

from volcano_py import metrics
from volcano_py.accounting.budgets import budget_statuses, describe, standing
from volcano_py.accounting.ledger import UsageLedger
from volcano_py.api.budget import BudgetStatus
from volcano_py.api.queue import QUEUE, QueueObject
from volcano_py.kube.context import Context
from volcano_py.kube.involved import InvolvedObject
from volcano_py.kube.watches import Store

_REFRESH_SECONDS = 60


class BudgetReporter:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._queues = Store(context.watches, QUEUE, keep=_has_budgets)
        self._written_at: dict[str, float] = {}

    def report(self, ledger: UsageLedger, now: float) -> None:
        """A change of state is written at once, and a mere change of hours once a minute."""
        self._written_at = {k: t for k, t in self._written_at.items() if k in self._queues}
        metrics.BUDGET_USED.clear()
        for name, queue in self._queues.items():
            old, new = queue.status.budgets, budget_statuses(queue, ledger, now)
            for status in new:
                used = (
                    status.used_hours / status.accelerator_hours if status.accelerator_hours else 1
                )
                metrics.BUDGET_USED.labels(name, status.period, status.model).set(used)
            urgent = list(map(standing, old)) != list(map(standing, new))
            due = now >= self._written_at.get(name, 0) + _REFRESH_SECONDS
            if urgent or (due and list(old) != new):
                self._written_at[name] = now if any(each.used_hours for each in new) else 0
                write = partial(self._write, queue, new)
                self._context.writer.status.submit(("budgets", name), write)

    async def _write(self, queue: QueueObject, new: Sequence[BudgetStatus]) -> None:
        name, version = queue.metadata.name, queue.metadata.resource_version
        fields = [each.model_dump(by_alias=True, exclude_none=True) for each in new]
        patch = {"metadata": {"resourceVersion": version}, "status": {"budgets": fields or None}}
        await self._context.client.patch(QUEUE.path_of(name, "status"), patch)
        known = set(map(standing, queue.status.budgets))
        for status in new:
            if status.state != "Available" and standing(status) not in known:
                subject = InvolvedObject(QUEUE, name, queue.metadata.uid)
                message = f"queue/{name} {describe(status)}"
                self._context.events.warning(subject, f"Budget{status.state}", message)


def _has_budgets(queue: QueueObject) -> bool:
    return bool(queue.spec.budgets or queue.status.budgets)
