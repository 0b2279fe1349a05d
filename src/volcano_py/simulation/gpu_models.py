"""Matches the GPU models that a trace names with those of the simulated nodes."""

import re
from collections.abc import Collection, Iterable


def matching_models(named: Iterable[str], present: Collection[str]) -> list[str]:
    """Slurm's `a100` matches NVIDIA-A100-SXM4-80GB, and `a10` does not. The same name is best."""
    found: set[str] = set()
    for name in named:
        same = {model for model in present if _words(model) == _words(name)}
        found |= same or {model for model in present if _words(name) <= _words(model)}
    return sorted(found)


def _words(name: str) -> set[str]:
    return set(re.split(r"[-_. ]+", name.lower()))
