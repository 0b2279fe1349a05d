"""Collects all that is wrong in a config, and all that has no effect, each with its place."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from volcano_py.document import Document, Place
from volcano_py.errors import UserError, suggest, wording
from volcano_py.scheduling.framework.arguments import ignored_settings, why_ignored
from volcano_py.scheduling.framework.volcano_only import FEATURES, HARMLESS

_M = TypeVar("_M", bound=BaseModel)
_MAX_FINDINGS = 200
_TYPO = 0.8
"""How alike two keys must be for one to count as a misspelling of the other."""
_OFF = (False, None, "", "false", "False", "0")
NO_VALUE = "it has no value"
"""Templates write such keys for what is not set, and Volcano then takes the default."""


class TooManyFindings(Exception):
    """The review ends early, since each finding costs a search of the document."""


class Review:
    def __init__(self, document: Document) -> None:
        self.errors: list[UserError] = []
        self.notes: list[str] = []
        self._document = document

    def error(self, place: Place, message: str) -> None:
        self.errors.append(self._document.error(place, message))
        self._check_count()

    def note(self, place: Place, why: str) -> None:
        self.notes.append(str(self._document.error(place, f"has no effect: {why}")))
        self._check_count()

    def validated(self, model: type[_M], value: object, place: Place) -> _M | None:
        """Read what can be read: a key with a finding is left out, so that the rest is checked."""
        errors_before = len(self.errors)
        while True:
            try:
                read = model.model_validate(value)
            except ValidationError as failure:
                rest = value
                # A misspelt key also shows as a missing one, and the typo is the better clue.
                for problem in sorted(failure.errors(), key=lambda p: p["type"] == "missing"):
                    if problem["type"] != "missing" or len(self.errors) == errors_before:
                        self._report(model, problem, place)
                    rest = _without(rest, problem["loc"])
                if rest is value:
                    if len(self.errors) == errors_before:
                        self.error(place, "has a key that is unknown; remove it")
                    return None
                value = rest
            else:
                for inner, why in ignored_settings(read):
                    self.note((*place, *inner), why)
                return read

    def unknown_key(
        self, place: Place, value: object, known: Mapping[str, str], *, stray: bool = False
    ) -> None:
        """Skip the key as Volcano does, unless it might have been meant to change a placement.

        `known` gives for each key that is read there why it has no effect, or "" if it has one.
        `stray` says that nothing in this part of the config could give the key a meaning.
        """
        key = str(place[-1])
        meant = next(iter(get_close_matches(key, known, 1, _TYPO)), None)
        if key in HARMLESS:
            self.note(place, HARMLESS[key])
        elif key in FEATURES and value not in _OFF:
            self.error(place, f"Volcano's {key} is not supported; {FEATURES[key]}")
        elif key in FEATURES:
            self.note(place, "it turns off a feature of Volcano's that is not here")
        elif meant and known[meant]:
            self.note(place, f"the key is unknown; if it means {meant!r}, {known[meant]}")
        elif not meant and (stray or value is False):
            self.note(place, "the key is unknown")
        else:
            self.error(place, f"unknown key {key!r}; {suggest(key, known)}")

    def _report(self, model: type[BaseModel], problem: ErrorDetails, place: Place) -> None:
        inner, given = problem["loc"], problem["input"]
        if problem["type"] == "extra_forbidden":
            self.unknown_key((*place, *inner), given, keys_of(_holder(model, inner[:-1])))
        elif given is None and len(inner) == 1 and inner[0] in keys_of(model):
            self.note((*place, *inner), NO_VALUE)
        elif given is None or isinstance(given, dict | list):
            self.error((*place, *inner), wording(problem))
        else:
            self.error((*place, *inner), f"{wording(problem)}, not {str(given)[:40]!r}")

    def _check_count(self) -> None:
        if len(self.errors) + len(self.notes) > _MAX_FINDINGS:
            message = f"has more than {_MAX_FINDINGS} settings that are wrong or have no effect"
            self.errors.append(self._document.error((), message))
            raise TooManyFindings


def keys_of(model: type[BaseModel]) -> dict[str, str]:
    """Its keys, each with why it has no effect, or "" if it has one."""
    return {field.alias or name: why_ignored(field) for name, field in model.model_fields.items()}


def resembles(key: object, words: Collection[str]) -> bool:
    return bool(get_close_matches(str(key), words, 1, _TYPO))


def _holder(model: Any, path: Place) -> Any:
    """The model of the mapping that lies at `path` inside a `model`."""
    steps = (step for step in path if isinstance(step, str))
    for key in steps:
        fields = {field.alias or name: field for name, field in model.model_fields.items()}
        model = fields[key].annotation
        while inner := get_args(model):  # Through lists, mappings and `| None`.
            is_mapping = get_origin(model) is dict
            model = inner[-1] if is_mapping else inner[0]
            if is_mapping:
                next(steps)
    return model


def _without(value: Any, path: Place) -> Any:
    """A copy that lacks the key at `path`, or the same object if there is no such key."""
    step, inner = path[0] if path else None, path[1:]
    if isinstance(value, dict) and step in value:
        if not inner:
            return {key: each for key, each in value.items() if key != step}
        rest = _without(value[step], inner)
        return value if rest is value[step] else value | {step: rest}
    if isinstance(value, list) and isinstance(step, int):
        rest = _without(value[step], inner)
        return value if rest is value[step] else [*value[:step], rest, *value[step + 1 :]]
    return value
