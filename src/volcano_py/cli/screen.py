"""Lays an overview out as lines that fit a terminal."""

import math
from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.text import Text

from volcano_py.api.natural import natural
from volcano_py.cli.printing import age, printable, table_lines
from volcano_py.explanation.line import Line
from volcano_py.explanation.overview import NodeRow, Overview

_BAR_WIDTH = 8
_GAP = "   "
_FRAME_LINES = 4  # The summary, and a blank line above each section.


def draw(overview: Overview, now: float, width: int, height: int | None) -> list[Text]:
    """With no height, nothing is left out or cut."""
    queues, waiting, nodes = overview.queues(), overview.waiting, overview.nodes
    cell_width = max((cell_len(node.name) for node in nodes), default=0)
    nodes = sorted(nodes, key=lambda node: natural(node.name))
    cells = [_cell(node, cell_width) for node in nodes]
    widest = max((cell.cell_len for cell in cells), default=1)
    across = max(1, (width + len(_GAP)) // (widest + len(_GAP)))
    wanted = [len(queues), len(waiting), math.ceil(len(cells) / across)]
    room = wanted if height is None else _shared(wanted, height - _FRAME_LINES - len(wanted))

    used, total = sum(node.used for node in nodes), sum(node.shared for node in nodes)
    unusable = sum(node.total - node.shared for node in nodes)
    summary = (
        f"{_number(used)} of {_number(total)} {', '.join(overview.resources)} in use"
        f" on {len(nodes)} nodes; {len(waiting)} waiting"
    )
    if unusable:
        summary += f"; {_number(unusable)} more on nodes that take no work"
    lines = [Text(printable(summary), "bold"), Text(), *_queues_and_gangs(overview, now, room)]
    if room[2] * across < len(cells):  # Then those with most to give are worth the space.
        order = sorted(range(len(nodes)), key=lambda n: nodes[n].used - nodes[n].total)
        cells = [cells[n] for n in order[: room[2] * across]]
    lines.append(Text(_title("NODES", len(cells), len(nodes)), "bold"))
    for cell in cells:
        cell.pad_right(widest - cell.cell_len)
    lines += [Text(_GAP).join(cells[n : n + across]) for n in range(0, len(cells), across)]
    return _fitted(lines, width, height)


def draw_line(line: Line, now: float, width: int, height: int | None) -> list[Text]:
    """As `draw`, without nodes."""
    wanted = [len(line.queues()), len(line.waiting)]
    room = wanted if height is None else _shared(wanted, height - _FRAME_LINES - len(wanted))
    summary = f"{len(line.waiting)} waiting; amounts are of {', '.join(line.resources)}"
    lines = [Text(printable(summary), "bold"), Text(), *_queues_and_gangs(line, now, room)]
    return _fitted(lines, width, height)


def _queues_and_gangs(overview: Overview, now: float, room: Sequence[int]) -> list[Text]:
    queues, waiting = overview.queues(), overview.waiting
    gangs = map(overview.gang_row, waiting[: room[1]])
    header = [_title("QUEUE", room[0], len(queues)), "STATE", "RUNNING", "WAITING", "USED", "LIMIT"]
    lines = _table(header, queues[: room[0]]) if queues else []
    header = [_title("WAITING", room[1], len(waiting)), "QUEUE", "PODS", "WANTS", "AGE", "REASON"]
    return lines + _table(header, ([*row[:4], age(row.since, now), row.reason] for row in gangs))


def _fitted(lines: list[Text], width: int, height: int | None) -> list[Text]:
    for line in lines:
        line.rstrip()
        if height is not None:
            line.truncate(width, overflow="ellipsis")
    return lines[:height]


def _shared(wanted: list[int], lines: int) -> list[int]:
    """Equal parts, and what one does not need goes to the others."""
    given = [0] * len(wanted)
    for done, section in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        given[section] = max(0, min(wanted[section], (lines - sum(given)) // (len(wanted) - done)))
    return given


def _title(name: str, shown: int, total: int) -> str:
    return name if shown >= total else f"{name} ({shown} of {total})"


def _table(header: list[str], rows: Iterable[Sequence[object]]) -> list[Text]:
    first, *rest = table_lines(header, rows)
    return [Text(first, "bold"), *map(Text, rest), Text()]


def _cell(node: NodeRow, name_width: int) -> Text:
    part = min(1, node.used / node.total)
    # Any use shows, and so does any room.
    filled = min(math.ceil(part * _BAR_WIDTH), _BAR_WIDTH - 1 if part < 1 else _BAR_WIDTH)
    return Text.assemble(
        printable(node.name).ljust(name_width + 1),
        ("█" * filled, "cyan"),
        ("·" * (_BAR_WIDTH - filled), "dim"),
        f" {_number(node.used)}/{_number(node.total)}",
        (" cordoned" if node.cordoned else "", "yellow"),
    )


def _number(amount: float) -> str:
    return f"{amount:.1f}".removesuffix(".0")
