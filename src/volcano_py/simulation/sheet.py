"""Reads a CSV file as people and spreadsheets save it, and names the line of what it cannot."""

import codecs
import csv
import io
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from volcano_py.api.duration import parse_duration
from volcano_py.errors import UserError
from volcano_py.simulation.text_file import read_bytes

MAX_MIB = 64

_T = TypeVar("_T")
_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 50
_MAX_ROW_KIB = 256  # An empty cell takes one byte in the file and dozens in memory.
_MAX_VALUE_LENGTH = 256
_NUMBER = re.compile(r"[+-]?(\d+(?:\.\d*)?|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,' ])\d{3}(?:\1\d{3})*(?:(?!\1)[.,](\d+))?")
_CLOCK = re.compile(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)")
_NUMERIC_DATE = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d\d)\b")
_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"),
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y", "%d-%b-%y"),
)
_TIMES = (" %H:%M:%S", " %H:%M", "", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S.%f", " %H:%M:%S %z")
DATE_AS_NUMBER = re.compile(r"4\d{4}([.,]\d+)?|20\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
"""Days since 1900, as a spreadsheet keeps the years 2009 to 2036, or a date such as 20250331."""


class Row(NamedTuple):
    line: int
    cells: Mapping[str, str]


class Sheet:
    def __init__(
        self,
        path: Path,
        layouts: Collection[Collection[str]],
        *,
        text: str | None = None,
        day_first: bool | None = None,
    ) -> None:
        """The header is the first line that has all the columns of one of the layouts.

        Give `text` if the file has been read already. `day_first` settles dates such as 01/02/2025.
        """
        self.name = str(path)
        self._text = (sheet_text(path) if text is None else text).rstrip("\n") + "\n"
        self._lines = self._text.count("\n")
        self._header_line, self._delimiter, self.columns = self._header(layouts)
        self._day_first = self._told_day_first = day_first
        self._spellings = [date + time for date in _DATES for time in _TIMES]

    def __iter__(self) -> Iterator[Row]:
        done, row_length = self._header_line, 0

        def lines() -> Iterator[str]:
            nonlocal row_length
            for text in islice(io.StringIO(self._text), self._header_line, None):
                if (row_length := row_length + len(text)) > _MAX_ROW_KIB << 10:
                    raise self.error(done + 1, f"the row is longer than {_MAX_ROW_KIB} KiB")
                yield text

        reader = csv.reader(lines(), delimiter=self._delimiter, skipinitialspace=True)
        try:
            for record in reader:
                line, done, row_length = done + 1, self._header_line + reader.line_num, 0
                cells = [cell.strip() for cell in record]
                if not any(cells) or (cells[0].startswith("#") and not any(cells[1:])):
                    continue
                if any(cells[len(self.columns) :]):
                    problem = f"has {len(cells)} values under {len(self.columns)} columns"
                    raise self.error(line, f"{problem}; quote values that hold {self._delimiter!r}")
                if done == self._lines > line and record[-1].endswith("\n"):
                    raise self.error(line, "a quote is never closed")
                yield Row(line, dict(zip(self.columns, cells, strict=False)))
        except csv.Error as error:
            raise self.error(done + 1, f"{error}; look for a quote that is not closed") from error

    def error(self, line: int, message: str) -> UserError:
        return UserError(f"{self.name}:{line}: {message}")

    def read(
        self, row: Row, column: str, parse: Callable[[str], _T], default: _T | None = None
    ) -> _T:
        """An empty cell is an error unless there is a default."""
        if not (text := row.cells.get(column)):
            if default is None:
                raise self.error(row.line, f"{column} is empty")
            return default
        try:
            if len(text) > _MAX_VALUE_LENGTH:
                raise ValueError(f"is longer than {_MAX_VALUE_LENGTH} characters")
            return parse(text)
        except ValueError as error:
            raise self.error(row.line, f"{column}: {text[:40]!r} {error}") from error

    def number(self, text: str) -> float:
        text = " ".join(text.replace("\N{MINUS SIGN}", "-").split())
        # Only in a file of commas is a point sure to be a decimal point.
        if _MAYBE_THOUSANDS.fullmatch(text) and ("," in text or self._delimiter != ","):
            raise ValueError("could be a fraction or thousands; write it without the separator")
        if text.count(".") != 1 or not _NUMBER.fullmatch(text):
            if grouped := _GROUPED.fullmatch(text):
                whole = text[: grouped.start(2) - 1] if grouped[2] else text
                text = f"{whole.replace(grouped[1], '')}.{grouped[2] or 0}"
            text = text.replace(",", ".")
        if not _NUMBER.fullmatch(text) or not math.isfinite(value := float(text)):
            raise ValueError("is not a number")
        return value

    def whole(self, least: int, most: int) -> Callable[[str], int]:
        def parse(text: str) -> int:
            value = self.number(text)
            if not (value.is_integer() and least <= value <= most):
                raise ValueError(f"is not a whole number from {least:,} to {most:,}")
            return int(value)

        return parse

    def seconds(self, text: str) -> float:
        """A length of time: 90, 1h30m, 1:30:00 or, as Slurm has it, 2-01:30:00."""
        if clock := _CLOCK.fullmatch(text):
            days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
            return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
        if not text[-1].isalpha():
            return self.number(text)
        try:
            return parse_duration("".join(text.lower().split()))
        except ValueError:
            raise ValueError("is not a length of time such as 90, 1h30m or 1:30:00") from None

    def moment(self, text: str) -> float | datetime:
        """A date, which is in UTC unless it says otherwise, or a length of time since the start."""
        try:
            return self.seconds(text)
        except ValueError:
            if _MAYBE_THOUSANDS.fullmatch(text):
                raise
        date = self._date(" ".join(text.replace(",", " ").split()).removesuffix(" UTC"))
        return date.replace(tzinfo=date.tzinfo or UTC)

    def _date(self, text: str) -> datetime:
        if numeric := _NUMERIC_DATE.match(text):
            first, mark, second, year = numeric.groups()
            day_first = (mark == "." and self._told_day_first is None) or self._is_day_first()
            day, month = (first, second) if day_first else (second, first)
            text = f"{'20'[: 4 - len(year)]}{year}-{month}-{day}{text[numeric.end() :]}"
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
        for position, spelling in enumerate(self._spellings):
            try:
                date = datetime.strptime(text, spelling)
            except ValueError:
                continue
            self._spellings.insert(0, self._spellings.pop(position))  # The next is most like it.
            return date
        raise ValueError("is not a date such as 2025-03-31 14:00:00, nor a number of seconds")

    def _is_day_first(self) -> bool:
        if self._day_first is None:
            dates = [_NUMERIC_DATE.match(cell) for row in self for cell in row.cells.values()]
            first, second = (any(int(d[part]) > 12 for d in dates if d) for part in (1, 3))
            if first == second:
                advice = "write it as 2025-03-31, or for a trace give --month-first or --day-first"
                raise ValueError(f"could have the day or the month first; {advice}")
            self._day_first = first
        return self._day_first

    def _header(self, layouts: Collection[Collection[str]]) -> tuple[int, str, list[str]]:
        nearest: tuple[int, int, list[str]] = (0, 1, list(next(iter(layouts))))
        lines = islice(io.StringIO(self._text), _MAX_TITLE_LINES)
        for number, line in enumerate(lines, 1):
            for delimiter in _DELIMITERS:
                cells = next(csv.reader([line[:4096]], delimiter=delimiter, skipinitialspace=True))
                columns = [re.sub(r"[\s_-]+", "_", cell.strip().lower()) for cell in cells]
                for layout in layouts:
                    if not (missing := [name for name in layout if name not in columns]):
                        if twice := [c for c in columns if c and columns.count(c) > 1]:
                            raise self.error(number, f"has two columns named {twice[0]!r}")
                        return number, delimiter, columns
                    if len(layout) - len(missing) > nearest[0]:
                        nearest = len(layout) - len(missing), number, missing
        raise self.error(nearest[1], f"the header lacks the columns {', '.join(nearest[2])}")


def sheet_text(path: Path) -> str:
    data = read_bytes(path, MAX_MIB)
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")  # What Excel means by CSV in the West.
    if "\0" in text:
        raise UserError(f"{path}: is not a text file; unpack it, or save it as CSV in UTF-8")
    if not text.strip():
        raise UserError(f"{path}: is empty")
    return text.replace("\r\n", "\n").replace("\r", "\n")
