"""Reads the controllers' configs, which are written by hand."""

from typing import TypeVar

from pydantic import ConfigDict, ValidationError

from volcano_py.api.base import Model
from volcano_py.document import Document
from volcano_py.errors import UserError

_M = TypeVar("_M", bound=Model)


class Settings(Model):
    """A misspelt key is an error."""

    model_config = ConfigDict(extra="forbid")


def load(text: str, name: str) -> object:
    return Document(text, name, secret=True).value or {}


def read(model: type[_M], value: object, *place: str) -> _M:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise UserError(first_problem(error, *place)) from error


def first_problem(error: ValidationError, *place: str) -> str:
    """Name the field but not its value, which may be secret."""
    # A misspelt key also shows as a missing one, and the misspelling is the better clue.
    first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    message = "unknown key" if first["type"] == "extra_forbidden" else first["msg"]
    path = ".".join(map(str, (*place, *first["loc"])))
    return ": ".join(filter(None, (path, message.removeprefix("Value error, "))))
