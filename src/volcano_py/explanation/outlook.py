"""What would unblock a refused gang, and when that should happen."""

from collections.abc import Iterator
from functools import partial

from volcano_py.api.natural import natural
from volcano_py.api.quantity import Resources, add_to, excess, format_amount, is_extended
from volcano_py.cluster.gangs.collected import of_a_job
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.holds import Hold, Purpose
from volcano_py.cluster.nodes.usable import unusable_free
from volcano_py.cluster.pods.pod import Pod, total_charge
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.cluster.trial import Trial
from volcano_py.errors import suggest
from volcano_py.explanation.answer import Blocker, few
from volcano_py.explanation.blockers import Way, WayFinder
from volcano_py.explanation.subject import Hindrance
from volcano_py.scheduling.eviction.nomination import look_past_leaving
from volcano_py.scheduling.eviction.preemptor import Preemptor
from volcano_py.scheduling.eviction.start_estimate import StartEstimate
from volcano_py.scheduling.framework.progress import worth
from volcano_py.scheduling.framework.spent_budgets import awaited_budget, only_borrows
from volcano_py.scheduling.plan import finish
from volcano_py.scheduling.session import Session, unsupported

_ADMITTED = "it is admitted, and waits for its pods to be created"
_NO_PODS = "its controller creating the pods, or a lower minimum; see the controller's Events"
_SHIELDS_NAMED = 3
_USUAL = {
    Cause.NODES: "more nodes that suit it, or a smaller request",
    Cause.QUOTA: "the end of other work of its namespace in the queue",
    Cause.SHARE: "the end of other work in the queue",
    Cause.QUEUE: "an open leaf queue that takes this namespace; see `volcano-py queue list`",
    Cause.MEMBERS: _NO_PODS,
    Cause.ROLE_MEMBERS: _NO_PODS,
    Cause.UNSUPPORTED: "a change to its spec or to the cluster; waiting will not help",
    Cause.ERROR: "nothing; the scheduler tries again",
}


class Outlook:
    def __init__(
        self, session: Session, gang: Gang, refusal: Refusal | None, hindrance: Hindrance | None
    ) -> None:
        self._session, self._gang = session, gang
        self.start: float | None = None
        self.blockers: list[Blocker] = []
        self._named: list[Pod] = []
        """The pods of the work that the remedy has named so far."""
        self.needs: Resources = gang.spec.min_resources
        if hindrance and (refusal is None or refusal.cause in (Cause.MEMBERS, Cause.ROLE_MEMBERS)):
            self.reason, self.remedy = hindrance
        elif refusal is None:
            self.reason, self.remedy = _ADMITTED, _NO_PODS
        else:
            self.reason, self.remedy = str(refusal), self._remedy(refusal)

    def _remedy(self, refusal: Refusal) -> str:
        session, gang = self._session, self._gang
        pods = session.placeable(gang)
        preemptor = Preemptor(session, gang, pods[:1] if gang.ready else pods)
        whole = bool(pods) and not preemptor.demand.missing_members()
        if whole:
            self.needs = preemptor.demand.least_charge()
        if refusal in map(unsupported, gang.pending.values()):
            return "mending what the reason names; free room will not help"
        if remedy := self._for_oversized_pods():
            return remedy
        budget = awaited_budget(session.cluster, gang, session.finder.eligible)
        if budget and refusal.detail == str(budget):
            self.start = budget.until
            return f"the return of the budget, or a larger one for queue/{budget.queue}"
        if refusal.cause is Cause.NODES and (budget := only_borrows(gang)):
            return f"idle accelerators, which are all that it may use: {budget}"
        way = None
        if whole and refusal.cause in (Cause.NODES, Cause.QUOTA, Cause.SHARE):
            session.victim_table.refresh(session.now)
            way = WayFinder(preemptor).way()
            self.blockers = way.blockers if way else []
        if refusal.cause is Cause.NODES and whole:
            remedy = self._room(preemptor, way)
        elif refusal.resource:
            remedy = self._shortfall(refusal)
        elif gang.queue.fifo and refusal.cause is Cause.QUOTA:
            remedy = "the start of the gangs ahead of it, or a higher priority"
        else:
            remedy = _USUAL[refusal.cause]
        return ". ".join([remedy, *self._in_the_way()])

    def _for_oversized_pods(self) -> str | None:
        """A Job has no pods until it is admitted, but one will ask for at least their mean."""
        cluster, gang = self._session.cluster, self._gang
        nodes = cluster.nodes
        if gang.pods or not (of_a_job(gang) and len(nodes)):
            return None
        for name, needed in gang.spec.min_resources.items():
            if name not in nodes.resources:
                continue
            mean = -(-needed // max(gang.spec.min_member, 1))
            most = int(nodes.allocatable[nodes.resources[name]].max())
            if mean > most and not cluster.devices.reach.inventory.may_cost(name):
                return (
                    f"smaller pods or larger nodes: a pod asks for at least {_amount(name, mean)}, "
                    f"and no node has more than {format_amount(name, most)}"
                )
        return None

    def _in_the_way(self) -> Iterator[str]:
        by_name = {blocker.name: blocker for blocker in self.blockers}
        named_no_more = self._named and _size(self._named) <= _size(self._blocking_pods())
        if by_name and not named_no_more:  # Else this would only repeat the remedy.
            yield f"It would fit now without {few(sorted(by_name))}"
        claimed = [blocker for blocker in by_name.values() if blocker.borrowed or blocker.shield]
        for blocker in claimed[:_SHIELDS_NAMED]:
            parts = []
            if blocker.borrowed:
                due = f"what is due to {self._gang.queue.scope}"
                parts.append(f"has borrowed for queue/{blocker.queue} {due}")
            if blocker.shield:
                parts.append(f"stays: {blocker.shield}")
            yield f"{blocker.name} {', and '.join(parts)}"

    def _blocking_pods(self) -> list[Pod]:
        pods = self._session.cluster.pods
        return [pods[key] for blocker in self.blockers for key in blocker.pods]

    def _shortfall(self, refusal: Refusal) -> str:
        nodes, name = self._session.cluster.nodes, refusal.resource
        amount = partial(_amount, name)
        for queue in self._gang.queue.lineage:
            if refusal.needed > (limit := queue.capability.get(name, refusal.needed)):
                return (
                    f"raising the capability of {queue.scope} from {amount(limit)} to at least "
                    f"{format_amount(name, refusal.needed)}, or a smaller request"
                )
        short, total, lacking = refusal.needed - refusal.available, nodes.total.get(name, 0), 0
        if (column := nodes.resources.get(name)) is not None:
            unusable = int(unusable_free(nodes)[column].sum())
            total -= unusable
            lacking = refusal.needed - int(nodes.free[column].clip(0).sum()) + unusable
        elif refusal.cause is Cause.NODES and is_extended(name) and not total:
            return f"nodes that offer {name}, or another request; {suggest(name, nodes.resources)}"
        if refusal.needed > total and (refusal.cause is Cause.NODES or total):
            return f"more nodes or a smaller request: the whole cluster has {amount(total)}"
        more = "a larger share or limit"
        if refusal.cause is Cause.NODES:
            # Admission counts on more than the nodes have, so to be admitted is not to start.
            short, more = max(short, lacking), "more nodes"
        return f"{amount(short)} more for {refusal.scope}, from work that ends or from {more}"

    def _room(self, preemptor: Preemptor, way: Way | None) -> str:
        cluster = self._session.cluster
        reserved = cluster.holds.of(preemptor.gang, Purpose.RESERVATION)
        hold = reserved or self._soonest_room(preemptor)
        if hold is None and way and way.blockers:  # Servers or other schedulers' pods are there.
            self._named, names = self._blocking_pods(), {each.name for each in way.blockers}
            return f"room on {few(way.nodes)}, now used by {few(sorted(names))}"
        if hold is None:
            return f"{_USUAL[Cause.NODES]}; it would not fit even if all batch work ended"
        self.start = hold.expected_start
        nodes = sorted({seat.node for seat in hold.seats}, key=natural)
        there = (pod for node in nodes for pod in cluster.nodes.by_name[node].pods.values())
        # If no resource is short, a device or a rule on neighbours is, and anyone may be to blame.
        pods = list(self._competitors(hold)) or there
        gangs = {gang for pod in pods if (gang := cluster.gangs.of(pod))} - {preemptor.gang}
        users = {gang.title for gang in gangs}
        self._named = [pod for gang in gangs for pod in gang.pods.values() if pod.node]
        holders = {
            other.gang.title
            for other in cluster.holds.by_gang.values()
            if other.gang is not preemptor.gang and any(seat.node in nodes for seat in other.seats)
        }
        moves = cluster.holds.for_moves.values()
        holders |= {move.key for move in moves if any(seat.node in nodes for seat in move.seats)}
        if holders:
            self.start = self.start if hold.gang in cluster.holds.by_gang else None
        parts = [f"room on {few(nodes)}"]
        parts += [f"now used by {few(sorted(users))}"] if users else []
        parts += [f"held for {few(sorted(holders))}"] if holders else []
        return ", ".join(parts)

    def _competitors(self, hold: Hold) -> Iterator[Pod]:
        """The pods that have some of what the seats lack."""
        asked: dict[str, Resources] = {}
        for seat in hold.seats:
            add_to(asked.setdefault(seat.node, {}), seat.shape.request)
        for name, wanted in asked.items():
            node = self._session.cluster.nodes.by_name[name]
            for pod in node.pods.values():
                add_to(wanted, pod.shape.request)
            short = excess(wanted, node.description.allocatable if node.description else {})
            yield from (p for p in node.pods.values() if short.keys() & p.shape.request.keys())

    def _soonest_room(self, preemptor: Preemptor) -> Hold | None:
        """The room that a reservation would choose."""
        session = self._session
        session.victim_table.refresh(session.now)
        with Trial(session.cluster) as future:
            look_past_leaving(session, future)
            future.borrow_all_holds()
            return finish(StartEstimate(preemptor, False).hold(0))


def _size(pods: list[Pod]) -> float:
    return worth(total_charge(pods))


def _amount(name: str, number: int) -> str:
    return f"{format_amount(name, number)} {name}"
