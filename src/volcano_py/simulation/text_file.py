"""Reads a file that a person names, whichever system saved it."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path

from volcano_py.errors import UserError

STANDARD_INPUT = Path("-")


def read_bytes(path: Path, max_mib: int) -> bytes:
    try:
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
            data = file.read((max_mib << 20) + 1)
    except OSError as error:
        raise UserError(f"{path}: cannot read it: {error.strerror}") from error
    if len(data) > max_mib << 20:
        raise UserError(f"{path}: is larger than {max_mib} MiB")
    return data


def read_text(path: Path, max_mib: int) -> str:
    """Takes UTF-8 and, since PowerShell redirects into it, UTF-16."""
    data = read_bytes(path, max_mib)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}:{line}: is not UTF-8 text; save it as UTF-8") from error
