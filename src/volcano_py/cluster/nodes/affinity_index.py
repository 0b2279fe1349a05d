"""Counts of placed pods per node, for the rules that pods set about one another."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from volcano_py.api.base import Object
from volcano_py.api.selectors import Selector
from volcano_py.cluster.arrays import Counts
from volcano_py.cluster.nodes.nodes import Nodes
from volcano_py.cluster.pods.affinity import HostPort, PodQuery, Term
from volcano_py.cluster.pods.pod import NONE, Pod, State

Queries: TypeAlias = tuple[PodQuery, ...]
"""Picks the pods that all of them pick."""

_T = TypeVar("_T", bound=Hashable)
_MAX_COUNTS = 512


class _SelectorIndex(Generic[_T]):
    """Files values under a label that their selector requires, so that few need testing."""

    def __init__(self) -> None:
        self._filed: dict[tuple[str, str] | None, dict[_T, None]] = {}

    def __bool__(self) -> bool:
        return bool(self._filed)

    def add(self, selector: Selector, value: _T) -> None:
        for label in anchors_of(selector):
            self._filed.setdefault(label, {})[value] = None

    def remove(self, selector: Selector, value: _T) -> None:
        for label in anchors_of(selector):
            del self._filed[label][value]
            if not self._filed[label]:
                del self._filed[label]

    def candidates(self, labels: Mapping[str, str]) -> Iterator[_T]:
        for label in (None, *labels.items()):
            yield from self._filed.get(label, ())


def anchors_of(selector: Selector) -> list[tuple[str, str]] | list[None]:
    """Labels of which every match has one, or [None] if there are none such."""
    for requirement in selector:
        if requirement.operator == "In":
            return [(requirement.key, value) for value in requirement.values]
    return [None]


class AffinityIndex:
    """A count is built when it is first asked for, then kept current. Do not change one."""

    def __init__(self, nodes: Nodes, namespaces: Mapping[str, Object]) -> None:
        self._nodes = nodes
        self._namespaces = namespaces
        self._carriers: dict[Term | HostPort, set[Pod]] = {}
        self._terms: _SelectorIndex[Term] = _SelectorIndex()
        self._by_label: dict[str, dict[str, set[Pod]]] = {}
        self.forget_counts()

    def forget_counts(self) -> None:
        """Call when the rows or a namespace's labels have changed."""
        self._carried: dict[Term | HostPort, Counts] = {}
        self._picked: dict[Queries, Counts] = {}
        self._queries: _SelectorIndex[Queries] = _SelectorIndex()

    def add(self, pod: Pod) -> None:
        for mark in pod.relations.marks() if pod.relations else ():
            if mark not in self._carriers and isinstance(mark, Term):
                self._terms.add(mark.query.selector, mark)
            self._carriers.setdefault(mark, set()).add(pod)
        for key, pods in self._by_label.items():
            if key in pod.labels:
                pods.setdefault(pod.labels[key], set()).add(pod)
        if self._picked or self._carried:
            self._count(pod, 1)

    def remove(self, pod: Pod) -> None:
        if self._picked or self._carried:
            self._count(pod, -1)
        for mark in pod.relations.marks() if pod.relations else ():
            if _leave(self._carriers, mark, pod) and isinstance(mark, Term):
                self._terms.remove(mark.query.selector, mark)
        for key, pods in self._by_label.items():
            if key in pod.labels:
                _leave(pods, pod.labels[key], pod)

    def picks(self, queries: Queries, pod: Pod) -> bool:
        namespace = self._namespaces.get(pod.namespace)
        namespace_labels = namespace.metadata.labels if namespace else NONE
        return all(
            query.picks(pod.labels, pod.namespace, namespace_labels)
            and (query.with_terminating or pod.state is not State.TERMINATING)
            for query in queries
        )

    def terms_about(self, pod: Pod) -> list[Term]:
        """The terms of placed pods that pick this one."""
        if not self._terms:
            return []
        return [t for t in self._terms.candidates(pod.labels) if self.picks((t.query,), pod)]

    def picked(self, queries: Queries) -> Counts:
        if queries not in self._picked:
            self._make_room()
            selector = queries[0].selector
            pods = (pod for pod in self._candidates(selector) if self.picks(queries, pod))
            self._picked[queries] = self._per_node(pods)
            self._queries.add(selector, queries)
        return self._picked[queries]

    def carrying(self, mark: Term | HostPort) -> Counts:
        if mark not in self._carried:
            self._make_room()
            self._carried[mark] = self._per_node(self._carriers.get(mark, ()))
        return self._carried[mark]

    def _make_room(self) -> None:
        if len(self._picked) + len(self._carried) >= _MAX_COUNTS:
            self.forget_counts()

    def _count(self, pod: Pod, step: int) -> None:
        row = self._nodes.by_name[pod.node].row
        if row < 0 or self._nodes.stale:
            return
        for mark in pod.relations.marks() if pod.relations else ():
            if mark in self._carried:
                self._carried[mark][row] += step
        for queries in self._queries.candidates(pod.labels):
            if self.picks(queries, pod):
                self._picked[queries][row] += step

    def _placed(self) -> Iterator[Pod]:
        return (pod for node in self._nodes.by_name.values() for pod in node.pods.values())

    def _candidates(self, selector: Selector) -> Iterator[Pod]:
        for anchor in anchors_of(selector):
            if anchor is None:
                yield from self._placed()
                return
            key, value = anchor
            if key not in self._by_label:
                pods = self._by_label[key] = {}
                for pod in self._placed():
                    if key in pod.labels:
                        pods.setdefault(pod.labels[key], set()).add(pod)
            yield from self._by_label[key].get(value, ())

    def _per_node(self, pods: Iterable[Pod]) -> Counts:
        rows = np.array([self._nodes.by_name[pod.node].row for pod in pods], dtype=np.intp)
        return np.bincount(rows[rows >= 0], minlength=len(self._nodes)).astype(np.int64)


def _leave(groups: dict[_T, set[Pod]], key: _T, pod: Pod) -> bool:
    """Take a pod out of a group, and say whether that was the last."""
    groups[key].remove(pod)
    if not groups[key]:
        del groups[key]
    return key not in groups
