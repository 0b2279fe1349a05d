"""`make histories`. docs/results/histories.md has the method."""

import time
from collections import defaultdict

import click

from tests.histories.shrinking import shrink
from tests.histories.verdict import judge


@click.command(context_settings={"show_default": True})
@click.option("--seeds", type=click.IntRange(min=1), default=1000, help="How many histories.")
@click.option("--first", default=0, help="The seed of the first.")
@click.option("--steps", type=click.IntRange(min=1), default=14, help="The events in each.")
def main(seeds, first, steps):
    """Play seeded histories on the core, and print a short story for each kind of failure."""
    failed, began = defaultdict(list), time.process_time()
    for seed in range(first, first + seeds):
        if failure := judge(seed, range(steps)):
            failed[failure.kind].append(seed)
            if len(failed[failure.kind]) == 1:
                _tell(seed, steps, failure.kind)
    click.echo(f"{seeds} histories of {steps} events took {time.process_time() - began:.0f} CPU-s.")
    if failed:
        raise click.ClickException("; ".join(f"{kind}: {each}" for kind, each in failed.items()))
    click.echo("No failure.")


def _tell(seed, steps, kind):
    def fails(numbers):
        failure = judge(seed, numbers)
        return failure and failure.kind == kind

    needed = shrink(range(steps), fails)
    failure = judge(seed, needed)
    click.echo("\n".join([f"Seed {seed}, steps {needed}:", *failure.story, failure.details, ""]))


main()
