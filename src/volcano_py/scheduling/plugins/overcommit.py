"""The plugin `overcommit`."""

import math

from pydantic import Field

from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.scheduling.framework.arguments import Arguments, Number
from volcano_py.scheduling.framework.base import Plugin
from volcano_py.scheduling.framework.shares import available

_DEFAULT_FACTOR = 1.2


class OvercommitArguments(Arguments):
    factor: Number = Field(
        _DEFAULT_FACTOR,
        alias="overcommit-factor",
        description="Admits up to this multiple of the cluster; 1.2 if below 1.",
    )


class Overcommit(Plugin[OvercommitArguments]):
    """Admits a little more than the cluster has room for, so that freed room finds pods waiting."""

    name = "overcommit"
    arguments_model = OvercommitArguments

    def admits(self, gang: Gang) -> Refusal | bool:
        nodes, root = self.cluster.nodes, self.cluster.queues.root
        factor = self.arguments.factor if self.arguments.factor >= 1 else _DEFAULT_FACTOR
        queue = gang.queue.anchor
        for name, needed in gang.spec.min_resources.items():
            # What others were admitted for cannot take the room that a guarantee withholds.
            guaranteed = queue.committed.get(name, 0) + needed <= queue.guarantee.get(name, 0)
            if guaranteed or available(nodes.total, name) == math.inf:
                continue
            taken = nodes.used.get(name, 0) + root.inqueue.get(name, 0)
            taken -= root.beyond_share.get(name, 0)
            taken -= self.cluster.holds.reserved.get(name, 0)  # Or no backfill would be admitted.
            left = round(factor * 1000) * nodes.total.get(name, 0) // 1000 - taken
            if needed > left:
                return Refusal(Cause.NODES, "not admitted", "cluster", name, needed, left, (), True)
        return True
