"""The `arguments` of plugins and actions: their base class and the common types of value."""

from collections.abc import Iterator
from typing import Annotated, Any, TypeAlias

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.fields import FieldInfo

from volcano_py.api.duration import Duration, parse_duration


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _sensible_period(text: str) -> str:
    if not 1 <= parse_duration(text) <= 365 * 86400:
        raise ValueError("should be between 1s and 8760h")
    return text


Number: TypeAlias = Annotated[float, BeforeValidator(_not_boolean), Field(ge=0, le=1e9)]
"""An argument such as a weight or a number of seconds."""
Percent: TypeAlias = Annotated[Number, Field(le=100)]
Period: TypeAlias = Annotated[Duration, AfterValidator(_sensible_period)]


class Arguments(BaseModel):
    """The `arguments` of a plugin or an action. Give fields Volcano's dotted keys as aliases."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def ignored(default: object, alias: str | None, why: str) -> Any:
    """A field that is accepted so that Volcano's configs load. Whoever sets it is told `why`."""
    return Field(default, alias=alias, json_schema_extra={"ignored": why})


def gathered(given: Any, alias: str) -> Any:
    """For an alias such as `zone.<name>`, turn `zone.a: 1` into `zone.<name>: {a: 1}`."""
    if not isinstance(given, dict):
        return given
    prefix = alias.partition("<")[0]
    named = {key: str(key).removeprefix(prefix) for key in given if str(key).startswith(prefix)}
    others = {key: value for key, value in given.items() if key not in named}
    return others | {alias: {name: given[key] for key, name in named.items()}}


def why_ignored(field: FieldInfo) -> str:
    extra = field.json_schema_extra
    return str(extra.get("ignored", "")) if isinstance(extra, dict) else ""


def ignored_settings(given: BaseModel) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """The place of each `ignored` field that was set, at any depth, and the reason."""
    for name, field in type(given).model_fields.items():
        if name not in given.model_fields_set:
            continue
        key, value = field.alias or name, getattr(given, name)
        if why := why_ignored(field):
            yield (key,), why
        elif isinstance(value, BaseModel):
            yield from (((key, *place), why) for place, why in ignored_settings(value))
        elif isinstance(value, list):
            for index, item in enumerate(value):
                found = ignored_settings(item) if isinstance(item, BaseModel) else ()
                yield from (((key, index, *place), why) for place, why in found)
