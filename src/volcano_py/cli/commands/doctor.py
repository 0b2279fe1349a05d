import click

from volcano_py.cli.findings import report_and_exit
from volcano_py.cli.kubectl import output_option, with_client
from volcano_py.doctor.examination import examine
from volcano_py.kube.client import Client


@click.command("doctor")
@output_option
@with_client
async def command(client: Client, output: str | None) -> None:
    """Check an installation, or what a move from Volcano would change.

    It changes nothing in the cluster, and exits with 1 if it finds an error.
    """
    report_and_exit(await examine(client), output)
