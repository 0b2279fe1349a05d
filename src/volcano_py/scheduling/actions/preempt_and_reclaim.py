"""Makes room for a gang by preempting and reclaiming in one plan.

A queue deserves 32 GPUs and runs 16 at a low priority. Other queues have borrowed the other 16. An
urgent gang of 32 may not reclaim, since that would take its queue to 48, and preempting frees only
16. So the plan first takes the queue's own 16, and then reclaims the rest.
"""

from collections.abc import Callable, Iterator

import numpy as np

from volcano_py.cluster.pods.pod import total_charge
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.actions.reclaim import Reclaiming
from volcano_py.scheduling.eviction.notice import Among
from volcano_py.scheduling.eviction.planner import Eviction, Planner
from volcano_py.scheduling.eviction.preemptor import Preemptor
from volcano_py.scheduling.eviction.victims import VictimFilter, Victims
from volcano_py.scheduling.framework.progress import worth
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Session


def preempt_and_reclaim(
    preemptor: Preemptor, own: VictimFilter, reclaiming: Reclaiming, among: Among, limit: float
) -> Steps[Eviction | None]:
    """`own` allows the victims in the gang's queue, which must be worth less than `limit` in all.

    The borrowers get no notice, as whenever the alternative is to hurt the queue's own work.
    """
    session = preemptor.session
    with Trial(session.cluster) as trial:
        victims = Victims(trial, session.policy, session.victim_table, own)
        taken = 0.0
        for entry, whole in _in_order(session, own):
            before = len(victims.pods)
            if victims.take(entry, whole=whole):
                taken += worth(total_charge(list(victims.pods)[before:]))
                if taken >= limit or reclaiming.is_entitled(preemptor):
                    break
            yield None
        if not reclaiming.is_entitled(preemptor):
            return None
        _spare_needless(victims, lambda: reclaiming.is_entitled(preemptor))
        if worth(total_charge(victims.pods)) >= limit:
            return None
        planner = Planner(session, {**own.earlier, **victims.pods})
        if among is Among.EVENTUAL:
            rest = yield from reclaiming.plan_among(planner, preemptor, among)
        else:
            rest = yield from reclaiming.plan_without_notice(planner, preemptor)
        return rest._replace(victims=victims.pods | rest.victims) if rest and rest.victims else None


def _in_order(session: Session, own: VictimFilter) -> Iterator[tuple[int, bool]]:
    """Each entry, and whether its whole gang may go with it.

    The lowest priority comes first. Within it, surplus pods go before whole gangs, cheapest first.
    """
    victim_table = session.victim_table
    entries = victim_table.by_node(np.flatnonzero(own.candidates))
    prices = victim_table.prices(session.now)[entries] / victim_table["worth"][entries]
    entries = entries[np.argsort(prices, kind="stable")]
    for level in np.unique(own.levels[entries]):
        equals = entries[own.levels[entries] == level]
        yield from ((entry, False) for entry in equals[victim_table["elastic"][equals]].tolist())
        yield from ((entry, True) for entry in equals.tolist())


def _spare_needless(victims: Victims, enough: Callable[[], bool]) -> None:
    """Give each gang back its pods if the others are enough. The last one taken is asked first."""
    for entries in [list(entries) for entries in reversed(victims.by_gang.values())]:
        victims.spare(entries)
        if not enough():
            victims.retake(entries)
