"""Reads the objects in the files that would be given to kubectl."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from volcano_py.api.base import Json
from volcano_py.api.job_template import cleaned
from volcano_py.document import MAX_BYTES, Document, Place
from volcano_py.errors import UserError, wording
from volcano_py.simulation.text_file import read_text

_M = TypeVar("_M", bound=BaseModel)


class Manifest(NamedTuple):
    body: Json
    document: Document
    place: Place

    @property
    def typed(self) -> tuple[str, str]:
        return self.body["apiVersion"], self.body["kind"]

    def error(self, message: str, *place: str | int) -> UserError:
        return self.document.error((*self.place, *place), message)

    def read(self, model: type[_M], body: Json) -> _M:
        """`body` is the manifest's own, or something made from it."""
        try:
            return model.model_validate(body)
        except ValidationError as error:
            first = error.errors()[0]
            raise self.error(wording(first), *first["loc"]) from error


def read_manifests(path: Path) -> list[Manifest]:
    return parse_manifests(read_text(path, MAX_BYTES >> 20), str(path))


def parse_manifests(text: str, name: str) -> list[Manifest]:
    documents = Document.each(text, name)
    return [found for each in documents for found in _objects(cleaned(each.value), each, ())]


def _objects(value: object, document: Document, place: Place) -> Iterator[Manifest]:
    if not isinstance(value, dict):
        raise document.error(place, "should be an object, with apiVersion and kind")
    for field in ("apiVersion", "kind"):
        if not isinstance(value.get(field), str):
            raise document.error((*place, field), "is required")
    if value["kind"].endswith("List") and isinstance(items := value.get("items", []), list):
        for position, item in enumerate(items):
            yield from _objects(item, document, (*place, "items", position))
    else:
        yield Manifest(value, document, place)
