"""Checks what a third party's plugin returns, while the error can still name the plugin and hook.

Unchecked, a rank of None would stop the process in the middle of a sort, and a score of NaN would
beat every other, even on a node that is full or cordoned.
"""

import math
import reprlib
from collections.abc import Hashable, Iterable
from typing import Any, TypeAlias

import numpy as np

from volcano_py.cluster.arrays import Mask, Scores
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.refusal import Refusal
from volcano_py.scheduling.framework.hooks import Revocation

SortKey: TypeAlias = tuple[Any, ...]

LAST: SortKey = (1,)
"""Sorts after every key that `sort_key` gives."""

_POINTS_FOR_INFINITY = 10_000.0
_PAIRS = "pairs of a reason and a mask"


class AnswerError(Exception):
    """Its text finishes the sentence "The hook gave ..."."""

    def __init__(self, given: object, expected: str) -> None:
        if isinstance(given, np.ndarray):
            shown = f"an array of {given.size} {given.dtype}"
        else:
            shown = reprlib.repr(given)
        super().__init__(f"{shown}, but should give {expected}")


def sort_key(rank: object) -> SortKey:
    """Keeps the order of ranks, and makes any two comparable. Text sorts after numbers."""
    parts: tuple[Any, ...] = rank if isinstance(rank, tuple) else (rank,)
    key: list[Any] = [0]
    for part in parts:
        if isinstance(part, str):
            key += 1, part
        elif isinstance(part, tuple):
            key += 2, sort_key(part)
        elif hasattr(part, "__float__") and not math.isnan(part):
            key += 0, part
        else:
            raise AnswerError(rank, "a number or a tuple of numbers")
    return tuple(key)


def masks(nodes: int, verdicts: Any) -> list[tuple[str, Mask]]:
    """A list does as well as an array, and a single True or False stands for all nodes."""
    if not isinstance(verdicts, Iterable):
        raise AnswerError(verdicts, _PAIRS)
    checked = []
    for verdict in verdicts:
        if not (isinstance(verdict, tuple | list) and len(verdict) == 2):
            raise AnswerError(verdict, _PAIRS)
        passes = np.asarray(verdict[1])
        if passes.shape not in ((), (nodes,)) or (passes.size and passes.dtype != bool):
            raise AnswerError(verdict[1], f"a bool for each of the {nodes} nodes")
        checked.append((str(verdict[0]), np.full(nodes, passes, bool)))
    return checked


def points(nodes: int, scores: object) -> Scores | None:
    """NaN, as from dividing by the GPUs of a node that has none, counts as no points."""
    if scores is None:
        return None
    given = np.asarray(scores)
    if given.shape not in ((), (nodes,)) or given.dtype.kind not in "biuf":
        raise AnswerError(scores, f"a number for each of the {nodes} nodes")
    checked: Scores = given.astype(np.float64, copy=False)
    if (checked < math.inf).all():
        return checked
    return np.nan_to_num(checked, nan=0, posinf=_POINTS_FOR_INFINITY, neginf=-math.inf)


def optional_refusal(answer: object) -> Refusal | None:
    if isinstance(answer, Refusal):
        return answer
    if answer:
        raise AnswerError(answer, "a Refusal or None")
    return None


def revocations(answer: Any) -> list[Revocation]:
    checked = []
    for given in answer or ():
        pods = list(given.pods) if isinstance(given, Revocation) else None
        if pods is None or not all(isinstance(pod, Pod) for pod in pods):
            raise AnswerError(given, "Revocations of the pods that its hooks were given")
        checked.append(Revocation(pods, str(given.why), float(given.at_most)))
    return checked


def hashable(traits: Hashable) -> Hashable:
    try:
        hash(traits)
    except TypeError:
        raise AnswerError(traits, "something hashable, such as a tuple") from None
    return traits
