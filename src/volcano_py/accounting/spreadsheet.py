"""Usage as CSV, in which a name stays text when a spreadsheet opens it."""

import csv
import io
import re
from collections.abc import Sequence

from volcano_py.accounting.usage import HOUR_FIELDS, Dimension, Total

_MONTHS = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    "|nov(ember)?|dec(ember)?"
)
# What a spreadsheet would take for a formula, a number, a truth value or a date.
_NOT_TEXT = re.compile(rf"[^a-z]|(true|false)$|({_MONTHS})[-./ ]?\d[-./ \d]*$", re.IGNORECASE)


def as_csv(rows: Sequence[Total], by: Sequence[Dimension]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*by, *HOUR_FIELDS])
    for row in rows:
        names = [name if field == "day" else _as_text(name) for field, name in row.group.items()]
        writer.writerow([*names, *(f"{amount:.6f}" for amount in row.hours)])
    return text.getvalue()


def _as_text(name: str) -> str:
    return f"'{name}" if _NOT_TEXT.match(name) else name
