"""Matches the GPU models that a trace names with those of the simulated nodes."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from volcano_py.api.kinds import Change
from volcano_py.api.node import NODE
from volcano_py.api.pod import Affinity, NodeAffinity
from volcano_py.api.selectors import Expression, NodeSelector, NodeSelectorTerm
from volcano_py.cluster.queues.models import DEFAULT_MODEL_LABEL
from volcano_py.simulation.trace_job import TraceJob

_MAX_NOTES = 5


def models_of(objects: Iterable[Change[Any]]) -> set[str]:
    nodes = (change.object for change in objects if change.kind is NODE and change.object)
    return {model for node in nodes if (model := node.metadata.labels.get(DEFAULT_MODEL_LABEL))}


def affinity_for(named: Iterable[str], present: Collection[str]) -> Affinity | None:
    if not (models := matching_models(named, present)):
        return None
    expression = Expression(key=DEFAULT_MODEL_LABEL, operator="In", values=tuple(models))
    terms = (NodeSelectorTerm(match_expressions=(expression,)),)
    return Affinity(node_affinity=NodeAffinity(required=NodeSelector(node_selector_terms=terms)))


def notes_on_models(jobs: Iterable[TraceJob], present: Collection[str]) -> Iterator[str]:
    named = sorted({job.models for job in jobs} - {()})
    absent = [models for models in named if not matching_models(models, present)]
    for models in absent[:_MAX_NOTES]:
        yield f"no node has the GPU model {'|'.join(models)!r}, so its jobs may run on any"


def matching_models(named: Iterable[str], present: Collection[str]) -> list[str]:
    """Slurm's `a100` matches NVIDIA-A100-SXM4-80GB, and `a10` does not. The same name is best."""
    found: set[str] = set()
    for name in named:
        same = {model for model in present if _words(model) == _words(name)}
        found |= same or {model for model in present if _words(name) <= _words(model)}
    return sorted(found)


def _words(name: str) -> set[str]:
    return set(re.split(r"[-_. ]+", name.lower()))
