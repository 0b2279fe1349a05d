"""Nodes as records for accounting and as numpy columns for placement."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from volcano_py.api.node import NodeObject
from volcano_py.api.quantity import (
    CPU,
    MAX_AMOUNT,
    MEMORY,
    PODS,
    Resources,
    add_to,
    is_accelerator,
    parse_resources,
)
from volcano_py.cluster.arrays import Counts, Mask, Rows, Scores
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.pods.shape import Taint

_T = TypeVar("_T")
_MAX_JOURNAL = 8192
_MAX_DERIVED = 1024
_MAX_PATCHED = 200


class TrueCondition(NamedTuple):
    """A condition of a node whose status is True."""

    type: str
    reason: str
    since: float


class Description(NamedTuple):
    """What a node's object says, as far as placement goes."""

    name: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    taints: tuple[Taint, ...]
    cordoned: bool
    allocatable: Resources
    conditions: tuple[TrueCondition, ...] = ()
    """Those that are True, but for Ready."""
    created: float = 0.0
    backed: frozenset[str] = frozenset()
    """The names in `allocatable` that DRA devices serve, and no device plugin."""

    def backed_by(self, devices: Resources) -> "Description":
        own = {n: amount for n, amount in self.allocatable.items() if n not in self.backed}
        added = {name: count for name, count in devices.items() if not own.get(name)}
        return self._replace(allocatable=own | added, backed=frozenset(added))

    @classmethod
    def of(cls, node: NodeObject, scheduler_names: Collection[str] = ()) -> "Description":
        """Our own fence is left out, so that it bars none of our pods and rebuilds nothing."""
        fence = node.spec.fence
        ours = fence if fence and fence.value in scheduler_names else None
        taints = tuple(Taint(t.key, t.value, t.effect) for t in node.spec.taints if t is not ours)
        allocatable = parse_resources(node.status.allocatable)
        metadata, cordoned = node.metadata, node.spec.unschedulable
        conditions = sorted(
            TrueCondition(c.type, c.reason, at.timestamp() if (at := c.last_transition_time) else 0)
            for c in node.status.conditions
            if c.status == "True" and c.type != "Ready"
        )
        identity = metadata.name, metadata.labels, metadata.annotations
        return cls(*identity, taints, cordoned, allocatable, tuple(conditions), metadata.created)


@dataclass(eq=False, slots=True)
class Node:
    """The cache's record of a node.

    It outlives its object while pods are bound to it, since a node that comes back is not empty.
    """

    name: str
    description: Description | None = None
    row: int = -1
    images: tuple[str, ...] = ()
    pods: dict[str, Pod] = field(default_factory=dict)
    used: Resources = field(default_factory=dict)
    """By every scheduler's pods, terminating ones, our binds in flight, and holds."""
    foreign: Resources = field(default_factory=dict)


class Domains(NamedTuple):
    """The nodes grouped by some value, such as a label's."""

    codes: Rows
    """Per node, its value's position in `values`; len(values) if it has none."""
    values: dict[Any, int]

    @classmethod
    def of(cls, per_node: Iterable[Hashable | None]) -> "Domains":
        values: dict[Any, int] = {}
        found = [-1 if v is None else values.setdefault(v, len(values)) for v in per_node]
        codes = np.array(found, dtype=np.intp)
        codes[codes < 0] = len(values)
        return cls(codes, values)

    @property
    def present(self) -> Mask:
        return self.codes < len(self.values)

    def totals(self, per_node: NDArray[Any]) -> Scores:
        """Sum by domain. The extra last entry, for nodes in no domain, is zero."""
        totals = np.bincount(self.codes, per_node, len(self.values) + 1).astype(np.float64)
        totals[-1] = 0
        return totals


class Nodes:
    """All nodes, with their free room as one table of resources by rows.

    Rows are in name order, so the first best row is also the first by name.
    """

    def __init__(self, scheduler_names: Collection[str] = ()) -> None:
        self._scheduler_names = scheduler_names
        self.by_name: dict[str, Node] = {}
        self.absent: dict[str, Node] = {}
        """Those of `by_name` that have no row, as when a node was deleted under its pods."""
        self.image_holders: dict[str, dict[str, int]] = {}
        """For each image, its size on every node that has it."""
        self.read_labels: set[str] = set()
        """The labels that some selector has asked about. A change to another wakes nobody."""
        self.read_annotations: frozenset[str] = frozenset()
        self.all_is_read = False
        """Set for a third party's plugin, which may read any label or annotation."""
        self.edited: dict[str, Description | None] = {}
        """The nodes that have changed in a way that matters, as they were, until `catch_up`."""
        self.edits = 0
        """Counts the changes to which nodes a pod may use."""
        self.score_revision = 0
        """Changes when cached scores are void, though filters may still hold."""
        self._image_sizes: dict[str, Scores] = {}
        self._domains: dict[str, Domains] = {}
        self.rows: list[Node] = []
        """A new list whenever the numbering has changed."""
        self.described: list[Description] = []
        """By row. A new list whenever one has changed in a way that matters."""
        self.revision = 0
        """Changes when all that is derived from the nodes, other than from their load, is void."""
        self.journal: list[int] = []
        """The rows whose load changed, oldest first. Its readers patch what they cached."""
        self.journal_start = 0
        self._derived: dict[Hashable, Any] = {}
        self._backing: Mapping[str | None, Resources] = {}
        self.stale = True
        self.rebuild()

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def journal_end(self) -> int:
        return self.journal_start + len(self.journal)

    @property
    def capacity(self) -> Resources:
        """What our pods can share: all that is allocatable, less other schedulers' pods."""
        return {n: max(0, amount - self.foreign.get(n, 0)) for n, amount in self.total.items()}

    @property
    def accelerator_columns(self) -> list[int]:
        """The positions in `resources` of GPUs and the like."""
        return [column for name, column in self.resources.items() if is_accelerator(name)]

    def put(self, name: str, seen: NodeObject | None) -> None:
        node = self._node(name)
        description = Description.of(seen, self._scheduler_names) if seen else None
        if description and self._backing:
            description = self._backed(description)
        before, node.description = node.description, description
        if self._matters(before, description):
            self.edited.setdefault(name, before)
            self.edits += 1
        elif description and not (self.stale or name in self.edited):
            self.described[node.row] = description
        images = seen.status.images if seen else ()
        self._put_images(node, {n: image.size_bytes for image in images for n in image.names or ()})
        self._drop_if_unused(node)

    def back_with_devices(self, backing: Mapping[str | None, Resources]) -> None:
        """Set the extended resources that devices serve: by node, and under None for the rest."""
        if backing != self._backing:
            self._backing, self.stale = backing, True
            self.edits += 1
            for node in self.by_name.values():
                node.description = node.description and self._backed(node.description)

    def _backed(self, node: Description) -> Description:
        return node.backed_by(self._backing.get(node.name) or self._backing.get(None, {}))

    def _matters(self, old: Description | None, new: Description | None) -> bool:
        if old is None or new is None or self.all_is_read:
            return old != new
        return (
            (old.taints, old.cordoned, old.allocatable, old.backed, old.conditions)
            != (new.taints, new.cordoned, new.allocatable, new.backed, new.conditions)
            or not self.read_labels.isdisjoint(changed_keys(old.labels, new.labels))
            or not self.read_annotations.isdisjoint(changed_keys(old.annotations, new.annotations))
        )

    def add_pod(self, pod: Pod) -> None:
        node = self._node(pod.node)
        node.pods[pod.key] = pod
        self._charge(node, pod.shape.request, 1, foreign=pod.member is None)

    def remove_pod(self, pod: Pod) -> None:
        node = self.by_name[pod.node]
        del node.pods[pod.key]
        self._charge(node, pod.shape.request, -1, foreign=pod.member is None)

    def charge(self, name: str, request: Resources, times: int) -> None:
        """Take or give back room that belongs to no pod."""
        self._charge(self._node(name), request, times, foreign=False)

    def derived(self, key: Hashable, compute: Callable[[], _T]) -> _T:
        """Cache a value that depends on the nodes' descriptions alone."""
        if key not in self._derived:
            if len(self._derived) >= _MAX_DERIVED:
                del self._derived[next(iter(self._derived))]
            self._derived[key] = compute()
        value: _T = self._derived[key]
        return value

    def domains(self, label: str) -> Domains:
        if label not in self._domains:
            if len(self._domains) >= _MAX_DERIVED:
                del self._domains[next(iter(self._domains))]
            self.read_labels.add(label)
            self._domains[label] = Domains.of(d.labels.get(label) for d in self.described)
        return self._domains[label]

    def image_sizes(self, image: str) -> Scores:
        """By row, the size of the image, or 0 where the node does not have it. Do not change it."""
        if image not in self._image_sizes:
            if len(self._image_sizes) >= _MAX_DERIVED:
                self._image_sizes.clear()
                self.score_revision += 1  # Or a change to one of them would pass unnoticed.
            holders, sizes = self.image_holders.get(image, {}), np.zeros(len(self))
            sizes[[self.by_name[name].row for name in holders]] = list(holders.values())
            self._image_sizes[image] = sizes
        return self._image_sizes[image]

    def catch_up(self) -> dict[str, Description | None]:
        """Bring the columns up to date with the edited nodes, and give those as they were."""
        edited, self.edited = self.edited, {}
        nodes = [self.by_name[name] for name in edited]
        offered = {
            name for node in nodes if node.description for name in node.description.allocatable
        }
        if self.stale or len(nodes) > _MAX_PATCHED or not offered <= self.resources.keys():
            self.rebuild()
        elif nodes:
            self._patch(nodes, edited)
            if self.resources.keys() - self.total.keys() - {CPU, MEMORY, PODS}:
                self.rebuild()  # The last node with some resource has gone.
        for node in nodes:
            self._drop_if_unused(node)
        return edited

    def rebuild(self) -> None:
        """Build all columns anew."""
        nodes = [self.by_name[name] for name in sorted(self.by_name)]
        self._number([node for node in nodes if node.description])
        for node in nodes:
            node.row = node.row if node.description else -1
        self.total: Resources = {}
        self.used: Resources = {}
        self.foreign: Resources = {}
        for node, description in zip(self.rows, self.described, strict=True):
            self._count(node, description, 1)
        names = [CPU, MEMORY, PODS, *sorted(self.total.keys() - {CPU, MEMORY, PODS})]
        self.resources = {name: index for index, name in enumerate(names)}
        self.allocatable: Counts = _table(names, [d.allocatable for d in self.described])
        self.free: Counts = self.allocatable - _table(names, [node.used for node in self.rows])
        """Resource by node. Negative where a node has shrunk under its pods."""
        self._columns_changed()
        self.stale = False

    def _patch(self, nodes: list[Node], before: Mapping[str, Description | None]) -> None:
        for node in nodes:
            if old := before[node.name]:
                self._count(node, old, -1)
            if node.description:
                self._count(node, node.description, 1)
        if any((node.row < 0) != (node.description is None) for node in nodes):
            new = [node for node in nodes if node.row < 0]
            kept = sorted((n for n in (*self.rows, *new) if n.description), key=attrgetter("name"))
            # A new node's row is -1, which picks the column that is appended for it here.
            old_rows = [node.row for node in kept]
            blank = np.zeros((len(self.resources), 1), np.int64)
            self.allocatable = np.hstack([self.allocatable, blank]).take(old_rows, axis=1)
            self.free = np.hstack([self.free, blank]).take(old_rows, axis=1)
            for node in nodes:
                node.row = -1
            self._number(kept)
        else:
            self.described = list(self.described)
        names = list(self.resources)
        for node in nodes:
            if description := node.description:
                self.described[node.row] = description
                self.allocatable[:, [node.row]] = size = _table(names, [description.allocatable])
                self.free[:, [node.row]] = size - _table(names, [node.used])
                old = before[node.name]
                for label in changed_keys(old.labels, description.labels) if old else ():
                    self._domains.pop(label, None)
        self._columns_changed()

    def _number(self, rows: list[Node]) -> None:
        self.rows = rows
        self.described = [node.description for node in rows if node.description]
        for row, node in enumerate(rows):
            node.row = row
        self._domains.clear()
        self._image_sizes.clear()

    def _count(self, node: Node, description: Description, step: int) -> None:
        add_to(self.total, description.allocatable, step)
        add_to(self.used, node.used, step)
        add_to(self.foreign, node.foreign, step)

    def _columns_changed(self) -> None:
        # One cell is written faster through a memoryview than through numpy.
        self._free_by_name = {name: self.free[index].data for name, index in self.resources.items()}
        self.per_unit: Scores = 1 / np.maximum(self.allocatable, 1)
        self._derived.clear()
        known = self.by_name.values() if len(self.by_name) > len(self.rows) else ()
        self.absent = {node.name: node for node in known if node.row < 0}
        self.revision += 1

    def offer_devices(self, by_class: Resources) -> None:
        """Devices that are claimed by class count in the total, though in no node's columns."""
        on_nodes = {name: q for name, q in self.total.items() if name in self.resources}
        self.total = on_nodes | by_class
        self.revision += 1

    def _node(self, name: str) -> Node:
        if (node := self.by_name.get(name)) is None:
            node = self.by_name[name] = self.absent[name] = Node(name)
        return node

    def _drop_if_unused(self, node: Node) -> None:
        if node.description is None and not node.used and node.name not in self.edited:
            del self.by_name[node.name]
            self.absent.pop(node.name, None)

    def _charge(self, node: Node, request: Resources, times: int, *, foreign: bool) -> None:
        add_to(node.used, request, times)
        if foreign:
            add_to(node.foreign, request, times)
        if node.row < 0:
            self._drop_if_unused(node)
        elif not self.stale:
            add_to(self.used, request, times)
            if foreign:
                add_to(self.foreign, request, times)
            allocatable, used, row = self.described[node.row].allocatable, node.used, node.row
            for name in request:
                if (column := self._free_by_name.get(name)) is not None:
                    taken = used.get(name, 0)
                    column[row] = allocatable.get(name, 0) - min(taken, MAX_AMOUNT)
            self.journal.append(row)
            if len(self.journal) > _MAX_JOURNAL:
                del self.journal[: _MAX_JOURNAL // 2]
                self.journal_start += _MAX_JOURNAL // 2

    def _put_images(self, node: Node, sizes: dict[str, int]) -> None:
        for image in sizes.keys() ^ node.images:
            if image in sizes:
                self.image_holders.setdefault(image, {})[node.name] = sizes[image]
            else:
                del self.image_holders[image][node.name]
                if not self.image_holders[image]:
                    del self.image_holders[image]
            if image in self._image_sizes and node.row >= 0:  # Some pod's score rests on it.
                self._image_sizes[image][node.row] = sizes.get(image, 0)
                self.score_revision += 1
        node.images = tuple(sizes)


def changed_keys(old: Mapping[str, str], new: Mapping[str, str]) -> set[str]:
    return set() if old == new else {key for key, _ in old.items() ^ new.items()}


def _table(names: list[str], per_node: list[Resources]) -> Counts:
    columns = [[min(amounts.get(name, 0), MAX_AMOUNT) for amounts in per_node] for name in names]
    return np.array(columns, dtype=np.int64)
