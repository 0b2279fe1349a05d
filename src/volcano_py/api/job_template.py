"""Reads a task's pod template, which the API server stores without looking at it."""

from typing import Any

from pydantic import Field, ValidationError

from volcano_py.api.base import Json, Model
from volcano_py.api.pod import PodSpec
from volcano_py.errors import first_problem

_MAX_CONTAINERS = 256


class _Metadata(Model):
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)


class _Container(Model):
    name: str
    env: tuple[Json, ...] = ()
    volume_mounts: tuple[Json, ...] = ()


class _Spec(Model):
    containers: tuple[_Container, ...] = Field(min_length=1, max_length=_MAX_CONTAINERS)
    init_containers: tuple[_Container, ...] = Field((), max_length=_MAX_CONTAINERS)
    hostname: str = ""
    subdomain: str = ""


class _Editable(Model):
    """The parts that we edit. The API server judges the rest."""

    metadata: _Metadata = Field(default_factory=_Metadata)
    spec: _Spec


class _Readable(Model):
    spec: PodSpec


def cleaned(raw: Any) -> Any:
    """A deep copy without nulls, and with quantities such as 0.5 as text."""
    if isinstance(raw, dict):
        return {key: cleaned(value) for key, value in raw.items() if value is not None}
    if isinstance(raw, list):
        return [cleaned(value) for value in raw]
    return str(raw) if isinstance(raw, float) else raw


def pod_spec(template: Json) -> PodSpec:
    """Raise ValueError, with the place, unless we can both read and edit the template."""
    template = cleaned(template)
    try:
        _Editable.model_validate(template)
        return _Readable.model_validate(template).spec
    except ValidationError as error:
        raise ValueError(first_problem(error)) from error
