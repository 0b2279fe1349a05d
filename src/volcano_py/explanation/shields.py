"""Names the rule that keeps a waiting gang from evicting work that it could otherwise take."""

import math
from collections.abc import Iterator, Sequence

from volcano_py.api.base import rfc3339
from volcano_py.api.keys import PREEMPTABLE
from volcano_py.api.quantity import PODS, Resources
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod, total_charge
from volcano_py.scheduling.actions.reclaim import entitlements_of
from volcano_py.scheduling.eviction.notice import EvictionArguments, notice_ends
from volcano_py.scheduling.eviction.preemptor import Preemptor
from volcano_py.scheduling.framework import progress
from volcano_py.scheduling.framework.action_names import PREEMPT_ACTIONS, RECLAIM_ACTIONS
from volcano_py.scheduling.framework.hooks import Protection, Starving, TimedProtection
from volcano_py.scheduling.memory.preemptors import may_evict
from volcano_py.scheduling.session import Session


def has_borrowed(preemptor: Preemptor, holder: Gang, held: Resources) -> bool:
    """Whether the holder's queue is over its share of what the waiting gang is entitled to."""
    session, gang = preemptor.session, preemptor.gang
    if not (shares := session.policy.shares) or holder.queue is gang.queue:
        return False
    claims = entitlements_of(session.cluster, shares, gang, preemptor.demand.least_charge())
    deserved, used = shares.deserved(holder.queue), holder.queue.allocated
    names = {name for claim in claims for name in claim.request.keys() & held.keys() - {PODS}}
    judged = names & deserved.keys() or names
    return any(used.get(name, 0) > deserved.get(name, 0) for name in judged)


def shield_of(
    preemptor: Preemptor, holder: Gang, pods: Sequence[Pod], *, borrowed: bool
) -> str | None:
    """None if no rule is in the way, or the holder neither borrows nor has a lower priority."""
    session, gang = preemptor.session, preemptor.gang
    if not borrowed and not (
        holder.queue is gang.queue and holder.spec.priority < gang.spec.priority
    ):
        return None
    actions = RECLAIM_ACTIONS if borrowed else PREEMPT_ACTIONS
    action = next((name for name in session.actions if name in actions), None)
    if action is None:
        return f"the config lacks the action {actions[0]}"
    if not may_evict(gang):
        return "the waiting gang's preemptionPolicy is Never"
    if not (borrowed or all(plugin.starving(gang) for plugin in session.policy.having(Starving))):
        return "a gang preempts only up to its minimum"
    rules = (
        *(_of_queue(gang, holder, total_charge(pods)) if borrowed else ()),
        *_of_pods(session, holder, pods),
        *_of_lost_work(preemptor, holder, pods, session.arguments[action]),
    )
    return "; ".join(rules) or None


def _of_queue(gang: Gang, holder: Gang, freed: Resources) -> Iterator[str]:
    if holder.queue.spec and not holder.queue.spec.reclaimable:
        yield f"{holder.queue.scope} has reclaimable: false"
    for queue in (queue for queue in holder.queue.lineage if queue not in gang.queue.lineage):
        if not queue.keeps_guarantee(freed):
            yield f"without it, {queue.scope} would be below its guarantee"


def _of_pods(session: Session, holder: Gang, pods: Sequence[Pod]) -> Iterator[str]:
    policy, now = session.policy, session.now
    if any(progress.opts_out_of_eviction(holder, pod) for pod in pods):
        yield f"its {PREEMPTABLE} is not true"
    if (ends := max(progress.min_runtime_ends(holder, pods, now))) > now:
        yield f"the minRuntime of its queue protects it until {rfc3339(ends)}"
    for plugin in policy.having(Protection):
        if any(map(plugin.protects, pods)):
            yield f"the plugin {plugin.name} protects it"
    for plugin in policy.having(TimedProtection):
        if (ends := max(plugin.protected_until(holder, pod) for pod in pods)) > now:
            until = f" until {rfc3339(ends)}" if ends < math.inf else ""
            yield f"the plugin {plugin.name} protects it{until}"
    if not policy.may_disrupt(pods):
        yield "a disruption budget protects it"


def _of_lost_work(
    preemptor: Preemptor, holder: Gang, pods: Sequence[Pod], arguments: EvictionArguments
) -> Iterator[str]:
    victim_table, now = preemptor.session.victim_table, preemptor.session.now
    entries = [e for e in victim_table.entries_of(holder) if victim_table.member(e)[1] in pods]
    hours, limit = victim_table.work_at_risk(now, entries).sum() / 3600, arguments.max_lost_hours
    if limit is not None and hours > limit and (ends := notice_ends(preemptor, arguments)) > now:
        until = f"until {rfc3339(ends)}" if ends < math.inf else "for good, with no noticeSeconds"
        loss = f"it would lose {hours:,.0f} accelerator-hours"
        yield f"{loss}, so maxLostHours: {limit:g} shields it {until}"
