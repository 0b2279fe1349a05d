"""Moves running pods, for the plugins `defrag` and `rescheduling`."""

from pydantic import Field

from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.eviction.nomination import look_past_leaving, review_nominations
from volcano_py.scheduling.eviction.turns import make_room
from volcano_py.scheduling.framework.hooks import Arguments, Number
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.plugins.defrag.defragmentation import Defragmentation
from volcano_py.scheduling.plugins.defrag.plugin import Defrag
from volcano_py.scheduling.plugins.node_load.rebalancing import Rebalancing
from volcano_py.scheduling.plugins.node_load.rescheduling import Rescheduling
from volcano_py.scheduling.session import Session


class ShuffleArguments(Arguments):
    max_lost_hours: Number | None = Field(None, alias="maxLostHours")


def shuffle(session: Session) -> Steps[None]:
    defrag: Defrag | None = next(iter(session.policy.having(Defrag, "enabledVictim")), None)
    if defrag and session.preemptors:
        yield from make_room(session, "shuffle", Defragmentation(session, defrag))
    elif session.preemptors:  # A nomination may have outlived the config that made it.
        with Trial(session.cluster) as future:
            look_past_leaving(session, future)
            review_nominations(session, session.preemptors)
    empties = defrag is not None and defrag.arguments.empty_nodes
    if defrag and empties and defrag.rounds.due(session.now):
        yield from Defragmentation(session, defrag).empty_nodes()
    for plugin in session.policy.having(Rescheduling, "enabledVictim"):
        if plugin.rounds.due(session.now) and plugin.samples:
            yield from Rebalancing(session, plugin, spare_idle=empties).relieve()
