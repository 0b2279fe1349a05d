"""Reads the controllers' configs, which are written by hand."""

from typing import TypeVar

from pydantic import ConfigDict, ValidationError

from volcano_py.api.base import Model
from volcano_py.document import Document
from volcano_py.errors import UserError, first_problem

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
