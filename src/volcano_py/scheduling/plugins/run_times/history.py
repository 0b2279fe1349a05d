"""How long each kind of job has lately run."""

import hashlib
import math
import re
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from volcano_py.api.base import split_key
from volcano_py.api.quantity import accelerators
from volcano_py.api.run_time_history import MAX_KINDS, MAX_SAMPLES
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.scheduling.framework.progress import user_of

# What Kubernetes adds to a generateName: five characters, with no vowel, and no 0, 1 or 3.
_GENERATED_SUFFIX = re.compile(r"-[bcdfghjklmnpqrstvwxz2456789]{5}$")
_HASH_OR_NUMBER = re.compile(r"\b(?=[a-f]*\d)[0-9a-f]{6,}\b|\d+")


def name_pattern(name: str) -> str:
    """`bert-17`, `bert-3f9a2c1` and `bert-x7k2p` are all `bert-#`."""
    return _HASH_OR_NUMBER.sub("#", _GENERATED_SUFFIX.sub("-#", name))


class JobKind(NamedTuple):
    """What gangs that run about equally long have in common. Hashed, so that no name is stored."""

    sized: str
    """The owner, the name pattern and the size."""
    family: str
    """The owner and the name pattern alone."""


def job_kind(gang: Gang) -> JobKind:
    spec, pod = gang.spec, next(iter(gang.pods.values()), None)
    gpus = accelerators(spec.min_resources or (pod.shape.request if pod else {}))
    family = gang.namespace, user_of(gang, pod), name_pattern(split_key(gang.title)[1])
    return JobKind(_hashed(*family, spec.min_member, gpus), _hashed(*family))


def _hashed(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()


class RunTimes:
    """The kind that has gone longest without a run is forgotten first."""

    def __init__(self) -> None:
        self.by_kind: dict[str, tuple[int, ...]] = {}
        """In seconds, oldest first."""
        self.revision = 0

    def add(self, kind: JobKind, seconds: int) -> None:
        for each in kind:
            self._put(each, (*self.by_kind.pop(each, ()), seconds))
        self.revision += 1

    def estimate(self, kind: JobKind, min_runs: int) -> float:
        """The mean of the kind's runs or, with too few of its size, of its family's.

        Most runs crash or end within minutes, and a few take days. A median would hide those few,
        though they are the ones that hold up a reservation.
        """
        for each in kind:
            if len(samples := self.by_kind.get(each, ())) >= min_runs:
                return math.ceil(fmean(samples))
        return math.inf

    def restore(self, stored: Mapping[str, Sequence[int]]) -> None:
        """Take in what an earlier leader learned, as older than all that is known."""
        newer, self.by_kind = self.by_kind, {}
        for kind, samples in (*stored.items(), *newer.items()):
            self._put(kind, (*self.by_kind.pop(kind, ()), *samples))

    def _put(self, kind: str, samples: tuple[int, ...]) -> None:
        self.by_kind[kind] = samples[-MAX_SAMPLES:]
        if len(self.by_kind) > MAX_KINDS:
            del self.by_kind[next(iter(self.by_kind))]
