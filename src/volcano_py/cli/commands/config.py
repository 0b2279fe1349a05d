from pathlib import Path

import click

from volcano_py.cli.findings import report_and_exit
from volcano_py.cli.kubectl import output_option
from volcano_py.doctor.configs import check_file
from volcano_py.doctor.findings import Finding, Level
from volcano_py.document import MAX_BYTES
from volcano_py.errors import UserError
from volcano_py.simulation.text_file import read_text


@click.group("config")
def command() -> None:
    """Work with config files."""


@command.command("check")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--agent", is_flag=True, help="A scheduler config is the agent scheduler's.")
@output_option
def check(files: tuple[str, ...], agent: bool, output: str | None) -> None:
    """List every error and every ignored setting. It needs no cluster.

    A FILE is a scheduler, sharding or discovery config, or manifests with their ConfigMaps; - is
    standard input. It exits with 1 if there is an error.
    """
    report_and_exit({name: _findings(name, agent) for name in files}, output)


def _findings(name: str, agent: bool) -> list[Finding]:
    try:
        text = read_text(Path(name), MAX_BYTES >> 20)
    except UserError as error:
        return [Finding(Level.ERROR, str(error))]
    findings = list(check_file(text, name, agent=agent))
    if any(finding.level is Level.ERROR for finding in findings):
        return findings
    return [Finding(Level.OK, "it can be used"), *findings]
