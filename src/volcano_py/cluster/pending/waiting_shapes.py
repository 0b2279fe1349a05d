"""Finds the waiting shapes that a change on some nodes could help, with no loop over shapes."""

from collections.abc import Iterator, Mapping

import numpy as np

from volcano_py.api.quantity import Resources, add_to
from volcano_py.cluster.arrays import Counts, Mask, Rows, Scores
from volcano_py.cluster.nodes.nodes import Nodes
from volcano_py.cluster.pending.hints import RoomFor

Freed = Mapping[str, Resources | None]
"""By node, what it has given back. None stands for a node that is new or has changed."""

_NODES_AT_ONCE = 64


def add_on_node(record: dict[str, Resources | None], node: str, amounts: Resources | None) -> None:
    """Add to a record of the form `Freed`."""
    if amounts is None:
        record[node] = None
    elif (earlier := record.setdefault(node, {})) is not None:
        add_to(earlier, amounts)


class WaitingShapes:
    """The requests of all `RoomFor` hints, as a table of resources by hints."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._columns: dict[RoomFor, int] = {}
        self._hints: list[RoomFor] = []
        self._resources: dict[str, int] = {}
        self._requests: Scores = np.zeros((0, 0))
        self._most: Scores = np.zeros(0)
        """0 for a mixed hint, and -1 for one that asks for a resource which no node has."""

    def add(self, hint: RoomFor) -> None:
        self._columns[hint] = column = len(self._hints)
        self._hints.append(hint)
        if self._resources is self._nodes.resources and column < len(self._most):
            self._fill(column)
        else:
            self._resources = {}  # The table is built when it is next needed.

    def remove(self, hint: RoomFor) -> None:
        column, last = self._columns.pop(hint), self._hints.pop()
        if last != hint:
            self._hints[column], self._columns[last] = last, column
            if self._resources is self._nodes.resources:
                self._fill(column)

    def gaining_room(self, freed: Freed) -> Iterator[tuple[RoomFor, list[int]]]:
        """The hints for which these nodes have more slots than before, each with those rows."""
        for rows, before in self._batches(freed):
            requests, most = self._table()
            now = _slots(self._nodes.free[:, rows], requests)
            earlier = _slots(before, requests)
            # A mixed hint has a `most` of 0, and gains wherever it fits at all.
            gains = (now > 0) & ((most == 0) | (np.minimum(now, most) > earlier))
            for column in np.flatnonzero(gains.any(axis=0) & (most >= 0)).tolist():
                yield self._hints[column], rows[gains[:, column]].tolist()

    def held_back_by(self, freed: Freed) -> list[RoomFor]:
        """The hints that an eviction on these nodes might now serve, and could not before.

        For a pod of 8 GPUs, a node on which 2 were freed needs 2 fewer evicted. If the node already
        had the CPUs that the pod needs, freeing more of those changes nothing.
        """
        found = np.zeros(len(self._hints), bool)
        for rows, before in self._batches(freed):
            requests, most = self._table()
            ever = _slots(self._nodes.allocatable[:, rows], requests)
            given_back: Mask = before < self._nodes.free[:, rows]
            allowed = _slots(np.where(given_back, before, np.inf), requests)
            found |= (allowed < np.where(most == 0, ever, np.minimum(ever, most))).any(axis=0)
        return [self._hints[column] for column in np.flatnonzero(found).tolist()]

    def _batches(self, freed: Freed) -> Iterator[tuple[Rows, Scores]]:
        """Some rows, and at least how little was free there before."""
        nodes = self._nodes
        known = [
            (n.row, a) for name, a in freed.items() if (n := nodes.by_name.get(name)) and n.row >= 0
        ]
        for start in range(0, len(known) if self._hints else 0, _NODES_AT_ONCE):
            batch = known[start : start + _NODES_AT_ONCE]
            rows = np.array([row for row, _ in batch], np.intp)
            given = [
                [np.inf if a is None else a.get(r, 0) for _, a in batch] for r in nodes.resources
            ]
            yield rows, np.subtract(nodes.free[:, rows], given, dtype=np.float64)

    def _table(self) -> tuple[Scores, Scores]:
        if self._resources is not self._nodes.resources:
            self._resources, size = self._nodes.resources, 2 * len(self._hints)
            self._requests, self._most = np.zeros((len(self._resources), size)), np.zeros(size)
            for column in range(len(self._hints)):
                self._fill(column)
        return self._requests[:, : len(self._hints)], self._most[: len(self._hints)]

    def _fill(self, column: int) -> None:
        hint = self._hints[column]
        request = hint.shape.request
        self._requests[:, column] = [request.get(name, 0) for name in self._resources]
        offered = request.keys() <= self._resources.keys()
        self._most[column] = -1 if not offered else 0 if hint.mixed else hint.most


def _slots(room: Scores | Counts, requests: Scores) -> Scores:
    """Node by hint: how many pods fit. Both arguments have a row for each resource."""
    with np.errstate(divide="ignore", invalid="ignore"):
        by_resource = np.maximum(room, 0)[:, :, None] / requests[:, None]
    slots: Scores = np.floor(np.fmin.reduce(by_resource, initial=np.inf))
    return slots
