"""Replays of one trace side by side: as data, as a table, and as one HTML file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from html import escape
from itertools import cycle

from volcano_py.api.base import Json
from volcano_py.simulation import plots
from volcano_py.simulation.results import Outcome

_VERSION = 1
_MAX_TENANTS = 20
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 1120px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h1 { font-size: 1.5em } h2 { font-size: 1em; margin: 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: 1.5em 0 }
td, th { padding: .2em 0 .2em 2em; text-align: right; border-bottom: 1px solid #8884 }
tr > :first-child { text-align: left; padding-left: 0 }
main { display: grid; gap: 2em; grid-template-columns: repeat(auto-fit, minmax(min(440px, 100%), 1fr)) }
section p { margin: 0 0 .5em; font-size: .87em; opacity: .75 }
nav { position: sticky; top: 0; padding: .5em 0; background: Canvas }
nav span { margin-right: 1.5em }
i { display: inline-block; width: .8em; height: .8em; margin-right: .4em }
text { font-size: 11px; fill: currentColor } .grid { stroke: #8884 }
"""  # noqa: E501


def comparison(
    trace: str, outcomes: Mapping[str, Outcome], large: int, notes: Sequence[str]
) -> Json:
    """All configs share one window, so that their figures can be compared."""
    first, window = next(iter(outcomes.values())), max(o.window for o in outcomes.values())
    largest = max(first.gpus.values(), default=0)
    if too_wide := sum(run.job.gpus > largest for run in first.runs):
        what = f"jobs that ask for more GPUs in each pod than the {largest} of the largest node"
        notes = [*notes, f"{what}: {too_wide:,}"]
    return {
        "format": "volcano-py simulation",
        "version": _VERSION,
        "trace": trace,
        "jobs": len(first.runs),
        "nodes": len(first.gpus),
        "gpus": sum(first.gpus.values()),
        "windowSeconds": window,
        "largeGpus": large,
        "notes": list(notes),
        "results": [
            {"config": name, **each.summary(window, large), "timeline": each.timeline(window)}
            for name, each in outcomes.items()
        ],
    }


def headline(data: Json) -> str:
    jobs, nodes, gpus = (
        f"{data[key]:,} {noun}{'s' * (data[key] != 1)}"
        for key, noun in (("jobs", "job"), ("nodes", "node"), ("gpus", "GPU"))
    )
    return f"{jobs} over {span(data['windowSeconds'])} on {nodes} with {gpus}"


def table(data: Json) -> list[list[str]]:
    """The first row names the configs."""
    large = f"jobs of {data['largeGpus']}+ GPUs"
    figures: dict[str, Callable[[Json], str]] = {
        "": lambda result: str(result["config"]),
        "Utilisation": lambda result: f"{result['utilisation']:.1%}",
        "Goodput": lambda result: "-" if (share := result["goodput"]) is None else f"{share:.1%}",
        "Allocation": lambda result: f"{result['allocation']:.1%}",
        "Fragmentation": lambda result: f"{result['fragmentation']:.1%}",
        "Mean wait": lambda result: span(result["waits"]["mean"]),
        "P99 wait": lambda result: span(result["waits"]["p99"]),
        f"Mean wait, {large}": lambda result: span(result["largeWaits"]["mean"]),
        f"P99 wait, {large}": lambda result: span(result["largeWaits"]["p99"]),
        "Evictions": lambda result: f"{sum(result['evictions'].values()):,}",
        "GPU-hours lost to them": lambda result: f"{result['lostGpuHours']:,.1f}",
        "Jobs that never ran": lambda result: f"{result['waits']['neverRan']:,}",
    }
    return [[name, *map(figure, data["results"])] for name, figure in figures.items()]


def remarks(data: Json) -> Iterator[str]:
    yield from data["notes"]
    for result in data["results"]:
        for reason, count in result["refusals"].items():
            yield f"{count:,} never ran under {result['config']}: {reason}"


def span(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    size, unit = _unit(seconds)
    return f"{seconds / size:,.{int(size > 1)}f} {unit}"


def html(data: Json) -> str:
    header, *rows = table(data)
    cells = ["".join(f"<th>{escape(cell)}</th>" for cell in header)]
    cells += ["".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows]
    legend = (
        f'<span><i style="background: {colour}"></i>{escape(name)}</span>'
        for name, colour in zip(header[1:], cycle(plots.COLOURS))
    )
    sections = (
        f"<section><h2>{title}</h2><p>{caption}</p>{plot}</section>"
        for title, caption, plot in _plots(data)
    )
    title = f"Simulation of {escape(data['trace'])}"
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{title}</title><style>{_STYLE}</style>",
            f"<h1>{title}</h1><p>{headline(data)}.</p>",
            f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>",
            *(f"<p>{escape(remark)}</p>" for remark in remarks(data)),
            f"<nav>{''.join(legend)}</nav><main>",
            *sections,
            "</main></html>\n",
        ]
    )


def _plots(data: Json) -> Iterator[tuple[str, str, str]]:
    results, window = data["results"], data["windowSeconds"]

    def over_time(name: str, unit: str = "") -> str:
        scale, (size, time_unit) = 100 if unit == "%" else 1, _unit(window)
        series = [[scale * value for value in result["timeline"][name]] for result in results]
        return plots.lines(series, window / size, unit, time_unit)

    def waits(name: str, label: Callable[[Json], str]) -> str:
        groups = results[0][name]
        kept = sorted(sorted(range(len(groups)), key=lambda n: -groups[n]["jobs"])[:_MAX_TENANTS])
        means = [[result[name][number]["mean"] for number in kept] for result in results]
        size, unit = _unit(max(mean or 0 for each in means for mean in each))
        series = [[mean and mean / size for mean in each] for each in means]
        return plots.bars([label(groups[number]) for number in kept], series, unit)

    yield "Allocation", "GPUs that pods hold.", over_time("allocation", "%")
    yield "Backlog", "GPUs that waiting jobs ask for.", over_time("waitingGpus")
    yield "Mean wait by job size", "GPUs of the whole job.", waits("waitsBySize", _size)
    busiest = f"The busiest tenants, up to {_MAX_TENANTS}."
    yield "Mean wait by tenant", busiest, waits("waitsByTenant", lambda group: group["tenant"])
    partly = "GPUs that are free on nodes partly in use."
    yield "Fragmentation", partly, over_time("fragmentation", "%")
    yield "Work lost to evictions", "GPU-hours, added up.", over_time("lostGpuHours")


def _size(group: Json) -> str:
    most = group["gpusUpTo"]
    return str(most) if most <= 2 else f"{most // 2 + 1} to {most}"


def _unit(seconds: float) -> tuple[int, str]:
    units = ((86400, "d"), (3600, "h"), (60, "min"))
    return next(((size, name) for size, name in units if seconds >= 3 * size), (1, "s"))
