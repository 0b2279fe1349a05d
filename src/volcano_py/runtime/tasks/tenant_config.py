"""Checks that the scheduler config can honour NamespaceQueues, if they are turned on."""

import asyncio
import logging

from volcano_py.api.namespace_queue import FEATURE_GATE
from volcano_py.errors import UserError
from volcano_py.runtime.tasks.base import BackgroundTask
from volcano_py.scheduling.scheduler import Scheduler

_NEEDS = (
    f"the feature gate {FEATURE_GATE} needs a --scheduler-conf that lists the plugin capacity"
    " with enableHierarchy: true, in place of proportion"
)
_SECONDS = 5

log = logging.getLogger(__name__)


class TenantConfig(BackgroundTask):
    name = "tenant config"
    _suitable = True

    async def prepare(self, scheduler: Scheduler) -> None:
        if FEATURE_GATE in self.context.feature_gates and not _suits(scheduler):
            raise UserError(_NEEDS)

    async def run(self) -> None:
        while FEATURE_GATE in self.context.feature_gates:
            await asyncio.sleep(_SECONDS)
            self.post(self._check_reloaded)

    def _check_reloaded(self, scheduler: Scheduler) -> None:
        before, self._suitable = self._suitable, _suits(scheduler)
        if before and not self._suitable:
            log.error("%s; until then tenants' deserved and guarantee are ignored", _NEEDS)


def _suits(scheduler: Scheduler) -> bool:
    shares = scheduler.policy.shares
    return shares is not None and shares.nested and shares.divides_tenants
