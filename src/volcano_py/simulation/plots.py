"""Charts as inline SVG, so that a report needs no script and no network."""

import math
from collections.abc import Callable, Iterator, Sequence
from html import escape
from itertools import cycle

from rich.text import Text

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777")

_WIDTH, _HEIGHT = 520, 230
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 16, 10, 26
_LABELS = 130
_MAX_LABEL = 18
_BAR = 10


def lines(series: Sequence[Sequence[float]], span: float, unit: str, time_unit: str) -> str:
    """Each series has its values at equal steps over `span`."""
    ticks = _ticks(max(map(max, series)))
    x, y = _scale(span, _LEFT, _WIDTH - _RIGHT), _scale(ticks[-1], _HEIGHT - _BOTTOM, _TOP)

    def parts() -> Iterator[str]:
        for tick in ticks:
            yield f'<path class="grid" d="M{_LEFT} {y(tick):.1f}H{_WIDTH - _RIGHT}"/>'
            yield _text(_LEFT - 6, y(tick) + 4, f"{tick:,g}{unit}", "end")
        for tick in _ticks(span):
            if tick <= span:
                yield _text(x(tick), _HEIGHT - 8, f"{tick:,g} {time_unit}", "middle")
        for number, (values, colour) in enumerate(zip(series, cycle(COLOURS))):
            # Where lines agree, the gaps show the ones below.
            dashes = f"{8 / number:.1f} 3" if number else "none"
            pen = f'stroke="{colour}" stroke-width="1.5" stroke-dasharray="{dashes}"'
            step = span / len(values)
            points = " ".join(f"{x((n + 0.5) * step):.1f},{y(v):.1f}" for n, v in enumerate(values))
            yield f'<polyline fill="none" {pen} points="{points}"/>'

    return _svg(_HEIGHT, parts())


def bars(labels: Sequence[str], series: Sequence[Sequence[float | None]], unit: str) -> str:
    """A row for each label, with a bar for each series."""
    ticks = _ticks(max((value or 0 for values in series for value in values), default=0))
    x, row = _scale(ticks[-1], _LABELS, _WIDTH - 56), len(series) * (_BAR + 2) + 8
    height = row * len(labels) + _BOTTOM

    def parts() -> Iterator[str]:
        for tick in ticks:
            yield f'<path class="grid" d="M{x(tick):.1f} 0V{height - _BOTTOM}"/>'
            yield _text(x(tick), height - 8, f"{tick:,g} {unit}", "middle")
        for position, label in enumerate(labels):
            shown = Text(label)
            shown.truncate(_MAX_LABEL, overflow="ellipsis")  # A CJK character counts twice.
            name = _text(_LABELS - 6, (position + 0.5) * row + 4, shown.plain, "end")
            yield f"<g><title>{escape(label)}</title>{name}</g>"
            for number, (values, colour) in enumerate(zip(series, cycle(COLOURS))):
                top, value = position * row + 4 + number * (_BAR + 2), values[position]
                size = f'width="{x(value or 0) - _LABELS:.1f}" height="{_BAR}"'
                yield f'<rect x="{_LABELS}" y="{top}" {size} fill="{colour}"/>'
                figure = "never ran" if value is None else f"{value:,.1f}"
                yield _text(x(value or 0) + 4, top + _BAR - 1, figure, "start")

    return _svg(height, parts())


def _ticks(highest: float) -> list[float]:
    """Round values from zero to just past the highest."""
    highest = highest if highest > 1e-3 else 1
    power = 10 ** math.floor(math.log10(highest / 5))
    step = next(factor * power for factor in (1, 2, 5, 10) if highest <= 5 * factor * power)
    return [number * step for number in range(math.ceil(highest / step - 1e-9) + 1)]


def _scale(highest: float, start: float, end: float) -> Callable[[float], float]:
    return lambda value: start + (end - start) * value / highest


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _svg(height: int, parts: Iterator[str]) -> str:
    return f'<svg role="img" viewBox="0 0 {_WIDTH} {height}">{"".join(parts)}</svg>'
