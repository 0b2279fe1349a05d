"""Reads what can be read of a pod that does not fit our model, so that it keeps its room."""

from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from volcano_py.api.base import Json
from volcano_py.api.pod import PodObject


class SalvagedPod(PodObject):
    """A pod without the fields that we could not read, such as a start time in the year 0."""

    problem: str


def salvage_pod(raw: Json, problem: str) -> SalvagedPod | None:
    """Drop the fields at fault from `raw` until the rest fits. None if that never happens."""
    while True:
        try:
            return SalvagedPod.model_validate(raw | {"problem": problem})
        except ValidationError as error:
            # Last first, so that dropping an item of a list does not move the others at fault.
            places = dict.fromkeys(_existing(raw, each["loc"]) for each in error.errors()[::-1])
        if () in places:
            return None
        for place in places:
            if _existing(raw, place) == place:
                holder: Any = raw
                for step in place[:-1]:
                    holder = holder[step]
                del holder[place[-1]]


def _existing(value: Any, place: Sequence[str | int]) -> tuple[str | int, ...]:
    """The leading part of `place` that is there. For a missing field, that is its parent."""
    for depth, step in enumerate(place):
        keys = range(len(value)) if isinstance(value, list) else value
        if not isinstance(value, dict | list) or step not in keys:
            return tuple(place[:depth])
        value = value[step]  # type: ignore[index]
    return tuple(place)
