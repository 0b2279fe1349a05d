import click

from volcano_py.cli.jobs.controls import delete, resume, suspend
from volcano_py.cli.jobs.describe import describe
from volcano_py.cli.jobs.edit import edit
from volcano_py.cli.jobs.listing import list_
from volcano_py.cli.jobs.logs import logs
from volcano_py.cli.jobs.resize import resize
from volcano_py.cli.jobs.submit import submit
from volcano_py.cli.jobs.wait import wait


@click.group(
    "job", commands=[submit, list_, describe, logs, wait, edit, resize, suspend, resume, delete]
)
def command() -> None:
    """Submit, follow and control jobs of every kind.

    Where several have one NAME, say KIND/NAME, as in job.batch/train or pg/train.
    """
