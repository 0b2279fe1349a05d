"""Which nodes can serve a demand now, and with which devices.

Nodes that reach the same devices form one site. Each variant of a demand has a stock list with the
allocator's answer for every site, and only the sites whose devices changed are asked again.
"""

from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from volcano_py.api.extended_resources import CLASS_PREFIX
from volcano_py.api.quantity import Resources, add_to
from volcano_py.api.selectors import NodeSelector
from volcano_py.cluster.arrays import Counts, Mask
from volcano_py.cluster.nodes.nodes import Nodes
from volcano_py.cluster.nodes.selection import matching_any
from volcano_py.cluster.pods.shape import NodeTerm
from volcano_py.cluster.supplies.devices.allocator import Offer, Offers, Pick, allocate, most_pods
from volcano_py.cluster.supplies.devices.cards import Card, cost_of_share
from volcano_py.cluster.supplies.devices.cel import (
    Problem,
    SelectorError,
    compiled,
    joint_problem,
    matches_all,
)
from volcano_py.cluster.supplies.devices.demand import (
    DeviceAsk,
    DeviceDemand,
    Variant,
    cost_of,
    expressions,
    quota_key,
)
from volcano_py.cluster.supplies.devices.device import (
    SHARES,
    SHARES_PER_DEVICE,
    WHOLE,
    Device,
    DeviceId,
    DeviceTraits,
    DeviceUsage,
)
from volcano_py.cluster.supplies.devices.inventory import DeviceInventory

_MAX_STOCKED_SITES = 100_000


class DeviceSet(NamedTuple):
    """The devices of one site."""

    node: str
    """Empty if all its devices are reached over a network."""
    devices: tuple[Device, ...]
    backed: frozenset[str]
    """The extended resources that its devices serve."""

    @property
    def claimable(self) -> list[Device]:
        return [device for device in self.devices if not isinstance(device.traits, Card)]


class Stock:
    """What each site can give one variant of a demand. All but `costs` are indexed by site."""

    def __init__(self, variant: Variant, sites: int) -> None:
        self.variant = variant
        self.offers: list[Offers] = []
        self.problems: dict[str, list[int]] = {}
        """The sites that are of no use for a reason that is worth telling."""
        self.possible: Mask = np.zeros(sites, bool)
        """Whether it has enough of the right devices, in use or not."""
        self.picks: list[list[Pick] | None] = [None] * sites
        self.slots: Counts = np.zeros(sites, np.int64)
        self.costs: dict[tuple[tuple[str, int], ...], int] = {}
        self.cost_codes = np.zeros(sites, np.intp)
        self.versions = np.full(sites, -1)


class DeviceReach:
    """Groups the nodes into sites, and keeps a Stock for each variant that pods ask for."""

    def __init__(self, nodes: Nodes) -> None:
        self.inventory = DeviceInventory()
        self.usage = DeviceUsage()
        self.held: dict[str, Counter[DeviceDemand]] = {}
        """By node, the demands that room is held for."""
        self._nodes = nodes
        self._described: object = None
        self._rows: object = None
        self.rebuild()

    def catch_up(self) -> bool:
        """Follow the nodes, and say whether the sites were built anew. Most edits move none."""
        if self._described is self._nodes.described:
            return False
        moved = self._described is None or self._rows is not self._nodes.rows
        self._described = self._nodes.described
        if moved := moved or self._layout != self._current_layout():
            self.rebuild()
        return moved

    def _current_layout(self) -> tuple[list[frozenset[str]], list[list[bool]]]:
        """By row, the resources that devices serve, and whether it reaches each remote run."""
        nodes = self._nodes
        reach = [_reached(nodes, run[0].reach).tolist() for run in self.inventory.remote]
        return [node.backed for node in nodes.described], reach

    def take_inventory(self) -> None:
        """This may change the nodes, so rebuild those next, and then the sites."""
        self.inventory.rebuild(self.usage)
        self._nodes.back_with_devices(self.inventory.backing())
        self._described = None

    def rebuild(self) -> None:
        nodes, inventory = self._nodes, self.inventory
        self._rows, self._described = nodes.rows, nodes.described
        self._layout = _, reach = self._current_layout()
        numbers: dict[tuple[str, tuple[int, ...], frozenset[str]], int] = {("", (), frozenset()): 0}
        self.site_of = np.zeros(len(nodes), np.intp)
        """By row."""
        for row, node in enumerate(nodes.described if inventory.by_id else ()):
            home = node.name if node.name in inventory.local else ""
            runs = tuple(number for number, mask in enumerate(reach) if mask[row])
            self.site_of[row] = numbers.setdefault((home, runs, node.backed), len(numbers))
        self.sites: list[DeviceSet] = []
        for home, runs, backed in numbers:
            remote = (device for run in runs for device in inventory.remote[run])
            self.sites.append(DeviceSet(home, (*inventory.local.get(home, ()), *remote), backed))
        in_use = frozenset[str]().union(*(site.backed for site in self.sites))
        self.served = {name: each for name, each in inventory.extended.items() if name in in_use}
        """The class of each extended resource that devices serve on some node."""
        self._sites_with: dict[Hashable, list[int]] = {}
        for number, site in enumerate(self.sites):
            self._sites_with.setdefault(site.node, []).append(number)
            for device in site.devices:
                self._sites_with.setdefault(device.id, []).append(number)
            # A partition's use changes what is left for all that overlap it, on any node.
            for counters in {draw.counters for device in site.devices for draw in device.draws}:
                for member in counters.members:
                    if number not in (sites := self._sites_with.setdefault(member, [])):
                        sites.append(number)
        self._versions = np.zeros(len(self.sites), np.int64)
        self._stocks: OrderedDict[Variant, Stock] = OrderedDict()

    def charge(self, grants: Iterable[tuple[DeviceId, Resources]], times: int) -> None:
        for device, amounts in grants:
            self.usage.add([(device, amounts)], times)
            self._touch(device)

    def hold(self, node: str, demand: DeviceDemand, times: int) -> None:
        held = self.held.pop(node, Counter())
        held[demand] += times
        if held := +held:
            self.held[node] = held
        self._touch(node)

    def stock(self, variant: Variant) -> Stock:
        stock = self._with_offers(variant)
        stale = (stock.versions != self._versions).nonzero()[0].tolist()
        for site in stale:
            self._restock(stock, site)
        if stale:
            stock.versions[:] = self._versions
        return stock

    def slots(self, demand: DeviceDemand) -> Counts:
        """By row, at most how many pods could each be granted the demand."""
        first, *others = (self.stock(variant).slots for variant in demand.variants)
        return sum(others, first)[self.site_of]

    def possible(self, demand: DeviceDemand) -> Mask:
        """By row, whether it has the right devices, in use or not."""
        by_site: Mask = np.any([self._with_offers(v).possible for v in demand.variants], axis=0)
        return by_site[self.site_of]

    def example(self, demand: DeviceDemand) -> list[Pick]:
        """What it would get at the first site that has the right devices, were they idle."""
        for variant in demand.variants:
            stock = self._with_offers(variant)
            if stock.possible[site := int(stock.possible.argmax())]:
                return allocate(variant, stock.offers[site], DeviceUsage()) or []
        return []

    def reaching(self, selector: NodeSelector) -> Mask:
        return self._nodes.derived(selector, lambda: _reached(self._nodes, selector))

    def overdrawn(self, device: DeviceId) -> bool:
        used, traits = self.usage.get(device, {}), self.inventory.traits(device)
        for counters, drawn in known.draws if (known := self.inventory.by_id.get(device)) else ():
            left = counters.left(self.usage)
            if any(left.get(name, 0) < 0 for name, _ in drawn):
                return True
        if WHOLE in used:
            return used != {WHOLE: 1}
        return any(used.get(name, 0) > size for name, size in _sizes(traits))

    def totals(self) -> Resources:
        """All that there is of each class, under the keys of a queue's quota."""
        totals: Resources = {}
        usable = {d for site in self.sites for d in site.claimable if not d.unsupported}
        for traits, count in Counter(device.traits for device in usable).items():
            for name, device_class in self.inventory.classes.items():
                if matches_all(expressions(device_class.selectors), traits):
                    whole = cost_of(name, _sizes(traits))
                    whole[quota_key(name)] = SHARES_PER_DEVICE if traits.shareable else 1
                    add_to(totals, whole, count)
        return dict(sorted(totals.items()))

    def with_extended(self, cost: Resources) -> Resources:
        """A claim's devices also count as the extended resource that their class serves."""
        counts = ((name, cost.get(quota_key(each))) for name, each in self.served.items())
        return cost | {n: count for n, count in counts if count and not n.startswith(CLASS_PREFIX)}

    def selectors(self, ask: DeviceAsk) -> tuple[str, ...]:
        return expressions(self.inventory.classes[ask.device_class].selectors) + ask.selectors

    def selector_problem(self, asks: Iterable[DeviceAsk]) -> Problem | None:
        """Why the selectors of these requests may not be run, if they may not."""
        known = (ask for ask in asks if ask.device_class in self.inventory.classes)
        distinct = dict.fromkeys(expression for ask in known for expression in self.selectors(ask))
        return joint_problem(distinct, self.inventory.distinct)

    def _touch(self, key: DeviceId | str) -> None:
        for site in self._sites_with.get(key, ()):
            self._versions[site] += 1
            if node := self._nodes.by_name.get(self.sites[site].node):
                self._nodes.charge(node.name, {}, 1)  # Scores may depend on its devices.

    def _with_offers(self, variant: Variant) -> Stock:
        if stock := self._stocks.get(variant):
            self._stocks.move_to_end(variant)
            return stock
        if len(self._stocks) > max(128, _MAX_STOCKED_SITES // len(self.sites)):
            self._stocks.popitem(last=False)
        stock = self._stocks[variant] = Stock(variant, len(self.sites))
        every = dict.fromkeys(ask for want in variant for ask in want.asks)
        if self.selector_problem(every):  # No site is possible, and the pod's obstacle says why.
            stock.offers = [{ask: [] for ask in every}] * len(self.sites)
            return stock
        grants: dict[DeviceAsk, dict[DeviceTraits, Resources | None]] = {ask: {} for ask in every}
        # Counting is enough unless a constraint or another request narrows the choice.
        simple = sum(len(want.asks) + len(want.constraints) for want in variant) <= 1
        for number, site in enumerate(self.sites):
            asks = [ask for ask in every if not ask.resource or ask.resource in site.backed]
            try:
                found = {ask: self._offers(ask, site, grants[ask]) for ask in asks}
                problem = ""
            except SelectorError as error:
                found, problem = {ask: [] for ask in asks}, f"where a device selector {error}"
            usable = {a: [o for o in found[a] if not self._obstacle(a, o.device)] for a in asks}
            stock.offers.append(usable)
            short = [ask for ask in asks if len(usable[ask]) < (ask.count_ or len(found[ask]) or 1)]
            overlap = any(offer.device.draws for offers in usable.values() for offer in offers)
            stock.possible[number] = not short and (
                (simple and not overlap) or allocate(variant, usable, DeviceUsage()) is not None
            )
            obstacles = (self._obstacle(ask, offer.device) for ask in short for offer in found[ask])
            if problem := problem or next(filter(None, obstacles), ""):
                stock.problems.setdefault(problem, []).append(number)
        return stock

    def _offers(
        self, ask: DeviceAsk, site: DeviceSet, grants: dict[DeviceTraits, Resources | None]
    ) -> list[Offer]:
        if ask.share:
            cards = ((d, d.traits) for d in site.devices if isinstance(d.traits, Card))
            return [Offer(d, share) for d, card in cards if (share := card.share_for(ask.share))]
        if ask.device_class not in self.inventory.classes:
            return []
        devices = site.claimable
        if unknown := [d.traits for d in devices if d.traits not in grants]:
            selectors, asked = list(map(compiled, self.selectors(ask))), dict(ask.capacity)
            for traits in unknown:
                selected = all(selector.matches(traits) for selector in selectors)
                grants[traits] = traits.grant(asked) if selected else None
        return [Offer(device, grant) for device in devices if (grant := grants[device.traits])]

    def _obstacle(self, ask: DeviceAsk, device: Device) -> str:
        if device.unsupported:
            return f"whose devices have {device.unsupported}, which volcano-py does not evaluate"
        for taint in device.taints:
            if not ask.tolerates(taint):
                return f"whose devices have taints that it does not tolerate ({taint.key})"
        if device.id[:2] in self.inventory.incomplete:
            return "whose pool of devices is being updated"
        return ""

    def _restock(self, stock: Stock, site: int) -> None:
        stock.picks[site], stock.slots[site] = None, 0
        if not stock.possible[site]:
            return
        offers, set_aside = stock.offers[site], []
        for demand in self._rivals(site, offers):
            answers = (
                allocate(variant, self._with_offers(variant).offers[site], self.usage)
                for variant in demand.variants
            )
            if (theirs := next(filter(None, answers), None)) is None:
                break  # Whatever comes free here is theirs first.
            set_aside += grants_of(theirs)
            self.usage.add(grants_of(theirs))
        else:
            if (picks := allocate(stock.variant, offers, self.usage)) is not None:
                cost = tuple(self._cost(picks).items())
                stock.picks[site] = picks
                stock.slots[site] = most_pods(stock.variant, offers, self.usage)
                stock.cost_codes[site] = stock.costs.setdefault(cost, len(stock.costs))
        self.usage.add(set_aside, -1)

    def _cost(self, picks: list[Pick]) -> Resources:
        """To a queue. The extended resource of an implied claim is in its pod's request."""
        cost = self.with_extended(cost_of_picks(pick for pick in picks if not pick.ask.resource))
        add_to(cost, cost_of_picks(pick for pick in picks if pick.ask.resource))
        return cost

    def _rivals(self, site: int, offers: Offers) -> list[DeviceDemand]:
        """The demands held at a site that could use the same devices."""
        if not (held := self.held.get(self.sites[site].node)):
            return []
        mine = _devices(offers)
        return [
            demand
            for demand in held.elements()
            if any(mine & _devices(self._with_offers(v).offers[site]) for v in demand.variants)
        ]


def grants_of(picks: Iterable[Pick]) -> list[tuple[DeviceId, Resources]]:
    return [(pick.device.id, pick.grant) for pick in picks]


def cost_of_picks(picks: Iterable[Pick]) -> Resources:
    cost: Resources = {}
    for pick in picks:
        if pick.ask.share:
            add_to(cost, cost_of_share(pick.grant))
        else:
            add_to(cost, cost_of_grant(pick.ask.device_class, pick.device.traits, pick.grant))
    return cost


def cost_of_grant(device_class: str, traits: DeviceTraits | None, grant: Resources) -> Resources:
    """A device that is not shared costs all its capacity, however little was asked for."""
    if WHOLE in grant:
        return cost_of(device_class, _sizes(traits))
    return cost_of(
        device_class, [(name, amount) for name, amount in grant.items() if name != SHARES]
    )


def _reached(nodes: Nodes, selector: NodeSelector | None) -> Mask:
    return matching_any(nodes, map(NodeTerm.of, selector.node_selector_terms) if selector else None)


def _sizes(traits: DeviceTraits | None) -> list[tuple[str, int]]:
    return [(name, each.size) for name, each in traits.capacity.items()] if traits else []


def _devices(offers: Offers) -> set[Hashable]:
    """The devices, and the counters that they draw on."""
    devices = [offer.device for each in offers.values() for offer in each]
    return {*devices, *(draw.counters for device in devices for draw in device.draws)}
