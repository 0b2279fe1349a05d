"""Gives each claimant its turn at the planner, for every action that makes room."""

from collections.abc import Callable, Iterator

from volcano_py.cluster.gang import Gang
from volcano_py.cluster.holds import Purpose
from volcano_py.cluster.refusal import Cause
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.agenda import Agenda
from volcano_py.scheduling.eviction.claim import Claim
from volcano_py.scheduling.eviction.claimants import may_evict
from volcano_py.scheduling.eviction.nomination import (
    check_again,
    evict_for,
    look_past_leaving,
    review_nominations,
)
from volcano_py.scheduling.eviction.planner import Eviction, Planner
from volcano_py.scheduling.eviction.relocation import stand_ins
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Session

_CURABLE = (Cause.NODES, Cause.QUOTA, Cause.SHARE)


def make_room(
    session: Session,
    action: str,
    plan: Callable[[Planner, Claim], Steps[Eviction | None]],
    why: Callable[[Gang], str],
    on_change: Callable[[], None],
) -> Steps[None]:
    """Carry out what `plan` gives. `on_change` is called when the ledger's entries are void."""
    cluster = session.cluster
    with Trial(cluster) as future:
        look_past_leaving(session, future)
        upset = review_nominations(session, session.claimants)
        planner = Planner(session)
        on_change()
        moving = stand_ins(cluster)  # Their room is on the way.
        claimants = [g for g in session.claimants if g.key not in moving and _may_claim(g)]
        for gang in Agenda(session, claimants):
            for claim in _claims(session, gang):
                # Room that was freed for it may still do, and must then be held again.
                seats = (yield from claim.prove(None)) if gang in upset else None
                eviction = Eviction.of_nobody(seats) if seats else (yield from plan(planner, claim))
                if eviction is None:
                    break
                if not (
                    eviction.victims or gang in upset or cluster.holds.of(gang, Purpose.NOMINATION)
                ):
                    check_again(session, gang)
                    break
                yield evict_for(session, future, claim, eviction, action, why(gang))
                planner.forget()
                on_change()
            yield None


def _may_claim(gang: Gang) -> bool:
    refusal = gang.refusal
    return gang.admitted and refusal is not None and refusal.cause in _CURABLE and may_evict(gang)


def _claims(session: Session, gang: Gang) -> Iterator[Claim]:
    """Its minimum, or once that is met, each surplus pod that has no room coming to it."""
    hold = session.cluster.holds.of(gang, Purpose.NOMINATION)
    seated = {seat.pod for seat in hold.seats} if hold else set()
    if not gang.ready:
        if not seated and (pods := session.placeable(gang)):
            claim = Claim(session, gang, pods)
            if not claim.demand.missing_members():
                yield claim
        return
    for pod in session.placeable(gang):
        subgroup = gang.subgroups.of(pod) if gang.spec.subgroups else None
        if pod.key not in seated and not (subgroup and subgroup.short):
            yield Claim(session, gang, [pod])
