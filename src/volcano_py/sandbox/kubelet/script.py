"""What a container would do, read from its pod's annotations and its command."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

RUN_SECONDS = "sandbox.volcano.sh/run-seconds"
EXIT_CODE = "sandbox.volcano.sh/exit-code"
START_SECONDS = "sandbox.volcano.sh/start-seconds"
STOP_SECONDS = "sandbox.volcano.sh/stop-seconds"

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Script(NamedTuple):
    seconds: float
    exit_code: int = 0


class Pace(NamedTuple):
    """How long a pod takes to start and to stop, unless its annotations say otherwise."""

    start_seconds: float
    stop_seconds: float


INSTANT = Pace(0, 0)
LIFELIKE = Pace(1, 2)


def script_of(command: Sequence[str], annotations: Mapping[str, str]) -> Script:
    """Annotations win over the command. Raises ValueError if one is unreadable."""
    seconds, exit_code = _read_command(command)
    if EXIT_CODE in annotations:
        text = annotations[EXIT_CODE]
        if not re.fullmatch(r"[0-9]{1,3}", text) or int(text) > 255:
            raise ValueError(f"{EXIT_CODE}: {text!r} is not an exit code from 0 to 255")
        exit_code = int(text)
        seconds = 0 if seconds == math.inf else seconds
    return Script(annotated_seconds(annotations, RUN_SECONDS, seconds), exit_code)


def annotated_seconds(annotations: Mapping[str, str], key: str, default: float = 0) -> float:
    if key not in annotations:
        return default
    seconds = _duration(annotations[key])
    if seconds is None:
        raise ValueError(f"{key}: {annotations[key]!r} is not a time such as 30, 0.5 or infinity")
    return seconds


def _read_command(command: Sequence[str]) -> Script:
    line = " ".join(command)
    line = re.sub(r"^(\S*/)?(ba|da|a|z)?sh( -\w+)* -[^\Wc]*c\w* ", "", line)
    seconds, status = 0.0, 0
    steps = re.split(r"(;|&&|\n)", line)
    if not line.strip():
        return Script(math.inf)
    for separator, step in zip([";", *steps[1::2]], steps[::2], strict=True):
        if not step.strip() or (separator == "&&" and status):
            continue
        program, *arguments = step.split()
        match program.rpartition("/")[2], arguments:
            case "sleep", [text] if (duration := _duration(text)) is not None:
                seconds, status = seconds + duration, 0
            case "exit", [text] if re.fullmatch(r"[0-9]{1,9}", text):
                return Script(seconds, int(text) % 256)
            case "exit", []:
                break
            case "true" | "echo", _:
                status = 0
            case "false", _:
                status = 1
            case _:
                return Script(math.inf)
    return Script(seconds, status)


def _duration(text: str) -> float | None:
    if text in ("inf", "infinity"):
        return math.inf
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)([smhd]?)", text)
    return float(match[1]) * _UNITS[match[2]] if match else None
