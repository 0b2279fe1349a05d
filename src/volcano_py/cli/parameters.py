"""Readers for option values. click reports their ValueErrors beside the option's name."""

from collections.abc import Callable, Collection
from pathlib import Path

import click

from volcano_py.api.duration import parse_duration
from volcano_py.api.quantity import CPU, parse_amount
from volcano_py.errors import suggest
from volcano_py.operator.options import FEATURE_GATES, Address

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def address(text: str) -> Address:
    host, colon, port = text.rpartition(":")
    if not colon or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:8080 or :8080")
    return Address(host.strip("[]"), int(port))


def scheduler_name(text: str) -> str:
    if text.split() != [text] or "," in text:
        raise ValueError(f"{text!r} is not one name such as volcano; repeat the flag for several")
    return text


def lease_seconds(text: str) -> int:
    seconds = parse_duration(text)
    if not (seconds.is_integer() and 3 <= seconds <= 3600):
        raise ValueError(f"{text!r} is not a whole number of seconds from 3s to 1h")
    return int(seconds)


def duration(text: str) -> str:
    if not parse_duration(text):
        raise ValueError(f"{text!r} is no time at all")
    return text


def quantity(text: str) -> str:
    parse_amount(CPU, text)
    return text


def names_from(known: Collection[str]) -> Callable[[str], frozenset[str]]:
    def names(text: str) -> frozenset[str]:
        return frozenset(_checked(name.strip(), known) for name in text.split(","))

    return names


def feature_gates(text: str) -> frozenset[str]:
    """Give the gates that are on."""
    enabled = {}
    for setting in filter(None, map(str.strip, text.split(","))):
        name, _, value = setting.partition("=")
        if value.lower() not in ("true", "false"):
            raise ValueError(f"{setting!r} is not NAME=true or NAME=false")
        enabled[_checked(name, FEATURE_GATES)] = value.lower() == "true"
    return frozenset(name for name, on in enabled.items() if on)


def _checked(name: str, known: Collection[str]) -> str:
    if name not in known:
        raise ValueError(f"{name!r} is unknown; {suggest(name, known)}")
    return name
