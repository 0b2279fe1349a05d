"""Arguments and options that several verbs of `job` share."""

import click

from volcano_py.cli.completion import job_completions, queue_completions
from volcano_py.cli.parameters import duration

job_name = click.argument("name", shell_complete=job_completions)
job_names = click.argument(
    "names", metavar="NAME...", nargs=-1, required=True, shell_complete=job_completions
)
queue_option = click.option(
    "-q",
    "--queue",
    metavar="QUEUE",
    shell_complete=queue_completions,
    help="A Queue, or a NamespaceQueue as NAMESPACE/NAME.",
)
priority_option = click.option("--priority", metavar="CLASS", help="The name of a PriorityClass.")
estimate_option = click.option(
    "--estimate",
    type=duration,
    metavar="DURATION",
    help="How long it will probably run. A short job may start in a gap.",
)
