"""Takes victims until a preemptor fits, then spares every one that it can do without."""

import heapq

import numpy as np

from volcano_py.cluster.arrays import Rows, Scores
from volcano_py.cluster.holds import Seat
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.refusal import Cause
from volcano_py.scheduling.eviction.preemptor import Preemptor
from volcano_py.scheduling.eviction.victims import Victims
from volcano_py.scheduling.memory.victim_table import VictimTable
from volcano_py.scheduling.plan import Steps

_PRICED_NODES = 32


def node_prices(
    preemptor: Preemptor, victim_table: VictimTable, shape: Shape, entries: Rows, lost: Scores
) -> Scores:
    """Roughly, the work lost to fit one more pod of the shape on each node; infinite if none."""
    free, room = preemptor.session.cluster.nodes.free, victim_table.room_without(entries)
    # A gang must go whole, but may make room for several of the preemptor's pods.
    sizes = victim_table["size"][entries]
    spread = np.where(
        victim_table["elastic"][entries], 1, sizes / np.minimum(sizes, preemptor.demand.needed)
    )
    on_node = np.bincount(victim_table["row"][entries], lost[entries] * spread, free.shape[1])
    request = np.array(victim_table.vector(shape))[:, None]
    part = (np.where(request, request - free, 0).clip(0) / (room - free).clip(1)).max(axis=0)
    return np.where(preemptor.slots(shape, room) > 0, on_node * part, np.inf)


class VictimSelection:
    """One attempt of the planner: `clear` takes victims, and `prune` spares the needless ones."""

    def __init__(
        self,
        preemptor: Preemptor,
        victim_table: VictimTable,
        victims: Victims,
        within: Rows | None,
        lost: Scores,
    ) -> None:
        self.seats: tuple[Seat, ...] = ()
        """Where the preemptor went in the last proof that held."""
        self._preemptor = preemptor
        self._victim_table = victim_table
        self._victims = victims
        self._within = within
        self._lost = lost
        self._nodes = preemptor.session.cluster.nodes

    def clear(self, entries: Rows, *, whole: bool = True) -> Steps[bool]:
        """Take victims among `entries`, the cheapest seat first, until the preemptor fits."""
        entries = self._victim_table.by_node(entries)
        seated = np.zeros(self._nodes.free.shape)
        for shape, count in self._preemptor.easiest:
            yield from self._seat(shape, count, entries, seated, whole)
        if (yield from self._fits()):
            return True
        # Room was not all that it lacked. Take ever more, and leave the excess to `prune`.
        batch = 1
        for entry in self._further_victims(entries):
            if self._victim_table.member(entry)[1] in self._victims.pods:
                continue
            before = len(self._victims.pods)
            if self._victims.take(entry, whole=whole) and before + 1 >= batch:
                if (yield from self._fits()):
                    return True
                batch = len(self._victims.pods) * 5 // 4
            yield None
        return (yield from self._fits())

    def prune(self, levels: Rows) -> Steps[None]:
        """Spare the dearest first. Afterwards the preemptor needs every victim that is left."""
        victims, lost, rows = self._victims, self._lost, self._victim_table["row"]
        used = {self._nodes.by_name[seat.node].row for seat in self.seats}
        idle = [
            e for taken in victims.by_gang.values() if used.isdisjoint(rows[taken]) for e in taken
        ]
        if len(idle) > _PRICED_NODES:
            yield from self._spared(idle)
        for gang, taken in sorted(
            [(gang, list(taken)) for gang, taken in victims.by_gang.items()],
            key=lambda each: (-levels[each[1][0]], -lost[each[1]].sum(), each[0].key),
        ):
            if (yield from self._spared(taken)) or not self._victim_table["elastic"][taken[0]]:
                continue
            if not gang.active:
                victims.spare(taken)
                placed = np.array([entry for entry in taken if rows[entry] >= 0], np.intp)
                if not (yield from self.clear(placed, whole=False)):
                    victims.spare(victims.by_gang.get(gang, ()))
                    victims.retake(taken)
                    continue
            for entry in sorted(victims.by_gang.get(gang, ()), key=lambda entry: -lost[entry]):
                yield from self._spared([entry])

    def trim_instead(self, elastic: Rows) -> Steps[bool]:
        """Spare each stopped gang for which surplus pods can stand in. Say whether any was."""
        victims, spared = self._victims, False
        for gang in sorted(victims.stopped, key=lambda gang: gang.key):
            before, seats = set(victims.pods.values()), self.seats
            victims.spare(victims.by_gang[gang])
            if (yield from self.clear(elastic, whole=False)):
                spared = True
            else:
                now = set(victims.pods.values())
                victims.spare(sorted(now - before))
                victims.retake(sorted(before - now))
                self.seats = seats
        return spared

    def _fits(self) -> Steps[bool]:
        """Whether the preemptor fits without the victims taken so far."""
        yield None
        if not self._preemptor.may_fit(self._nodes.free.astype(np.float64), self._within):
            return False
        seats = yield from self._preemptor.prove(self._within)
        self.seats = seats or self.seats
        return seats is not None

    def _spared(self, entries: list[int]) -> Steps[bool]:
        self._victims.spare(entries)
        if (yield from self._fits()):
            return True
        self._victims.retake(entries)
        return False

    def _seat(
        self, shape: Shape, count: int, entries: Rows, seated: Scores, whole: bool
    ) -> Steps[None]:
        """Make room for pods of one shape. Nodes are priced exactly only as they come up."""
        victim_table, rows = self._victim_table, self._victim_table["row"][entries]
        untaken = entries[~np.isin(entries, list(self._victims.pods.values()))]
        prices = node_prices(self._preemptor, victim_table, shape, untaken, self._lost)
        usable = np.arange(len(prices)) if self._within is None else self._within
        usable = usable[np.isfinite(prices[usable])]
        usable = usable[np.argsort(prices[usable], kind="stable")]
        prices[usable[:_PRICED_NODES]] = 0
        heap = sorted(zip(prices[usable].tolist(), usable.tolist(), strict=True))
        request, open_rows = np.array(victim_table.vector(shape)), set(usable.tolist())
        barred: set[int] = set()
        while count and heap:
            yield None
            _, row = heapq.heappop(heap)
            here = entries[
                np.searchsorted(rows, row) : np.searchsorted(rows, row, "right")
            ].tolist()
            short = np.where(request, request + seated[:, row] - self._nodes.free[:, row], 0)
            offer = self._offer([e for e in here if e not in barred], short, count, whole)
            if offer is None:
                continue
            price, chosen = offer
            if not heap or (price, row) <= heap[0]:
                before = len(self._victims.pods)
                if refused := self._take_all(chosen, here, whole):
                    barred.update(refused)
                else:
                    seated[:, row] += request
                    count -= 1
                # A gang that went whole has made room on its other nodes too.
                gone = list(self._victims.pods.values())[before:]
                for other in sorted(
                    open_rows.intersection(victim_table["row"][gone].tolist()) - {row}
                ):
                    heapq.heappush(heap, (0, other))
                price = 0
            heapq.heappush(heap, (price, row))

    def _take_all(self, chosen: list[int], here: list[int], whole: bool) -> list[int]:
        """Take these pods of one node, or else none. Gives those on the node that may not go.

        A queue gives up only what it has borrowed. If a seat that cannot be had kept some of that,
        a node where the same amount makes a whole seat would be refused.
        """
        victims, queues = self._victims, self._victim_table["queue"]
        before = len(victims.pods)
        refused = next((entry for entry in chosen if not victims.take(entry, whole=whole)), None)
        if refused is None:
            return []
        barred = [refused]
        if victims.queue_has_given_all(refused):
            taken = set(victims.pods.values())
            barred = [e for e in here if queues[e] == queues[refused] and e not in taken]
        victims.spare(list(victims.pods.values())[before:])
        return barred

    def _offer(
        self, entries: list[int], short: Scores, seats_left: int, whole: bool
    ) -> tuple[float, list[int]] | None:
        """Choose pods of one node that make up what is `short`, by the least loss per use."""
        victim_table, victims = self._victim_table, self._victims
        entries = [entry for entry in entries if victim_table.member(entry)[1] not in victims.pods]
        # In plain numbers, since numpy is slow with the few pods of one node.
        lacking = {column: amount for column, amount in enumerate(short.tolist()) if amount > 0}
        held = dict(zip(entries, victim_table.requests[entries].tolist(), strict=True))
        if any(sum(each[c] for each in held.values()) < lacking[c] for c in lacking):
            return None
        scale = {column: 1 / max(amount, 1) for column, amount in lacking.items()}
        chosen: list[int] = []
        total = 0.0
        while lacking:
            options = [
                (price / use, price, victim_table.member(entry)[1].key, entry)
                for entry, amounts in held.items()
                if (use := sum([min(amounts[c], q) * scale[c] for c, q in lacking.items()]))
                and (price := self._price(entry, chosen, seats_left, whole)) is not None
            ]
            if not options:
                return None
            _, price, _, entry = min(options)
            total += price
            chosen.append(entry)
            freed = held.pop(entry)
            lacking = {c: q - freed[c] for c, q in lacking.items() if q > freed[c]}
        return total, chosen

    def _price(self, entry: int, chosen: list[int], seats_left: int, whole: bool) -> float | None:
        """What taking the pod would cost for one seat. None if it may not be taken.

        A gang that must go whole spreads its cost over the seats that its nodes could give.
        """
        gang = self._victim_table.member(entry)[0]
        if gang.active == 1 and whole and self._victims.may_stop_gangs:
            return float(self._lost[entry])
        mates = [other for other in chosen if self._victim_table.member(other)[0] is gang]
        if self._victims.is_surplus(entry, mates):
            return float(self._lost[entry])
        if not whole or not (rest := self._victims.rest_of(gang)):
            return None
        if mates and not self._victims.is_surplus(mates[-1], mates[:-1]):
            return 0.0
        nodes = len(set(self._victim_table["row"][rest].tolist()))
        return float(self._lost[rest].sum() - self._lost[mates].sum()) / min(nodes, seats_left)

    def _further_victims(self, entries: Rows) -> list[int]:
        """The order in which to take further victims, the most likely to help first.

        If quota is lacking, that is the cheapest pods. Otherwise it is node by node, keeping to few
        parts of the network.
        """
        lost = self._lost[entries]
        rows = self._victim_table["row"][entries]
        refusal = self._preemptor.refusal
        if refusal and refusal.cause in (Cause.QUOTA, Cause.SHARE):
            column = self._nodes.resources.get(refusal.resource)
            amounts = 1 if column is None else self._victim_table.requests[entries, column]
            order = np.argsort(lost / np.maximum(amounts, 1e-9), kind="stable")
        else:
            homes = self._preemptor.session.cluster.topology.tree.homes[rows]
            by_node, by_home = np.bincount(rows, lost)[rows], np.bincount(homes, lost)[homes]
            useless = ~np.any(
                [self._preemptor.session.finder.eligible(s) for s in self._preemptor.shapes], 0
            )
            if self._within is not None:
                useless |= ~np.isin(np.arange(len(useless)), self._within)
            order = np.lexsort((lost, rows, by_node, homes, by_home, useless[rows]))
        ordered: list[int] = entries[order].tolist()
        return ordered
