import click

from volcano_py.api.jobflow import JOB_TEMPLATE, JobTemplate
from volcano_py.api.queue import DEFAULT_QUEUE
from volcano_py.cli import printing
from volcano_py.cli.workloads import View, add_verbs


@click.group("jobtemplate")
def command() -> None:
    """Create, inspect and delete the templates of JobFlows' steps."""


def _row(template: JobTemplate) -> list[object]:
    return [template.spec.get("queue") or DEFAULT_QUEUE, len(template.status.job_depends_on_list)]


def _print_details(template: JobTemplate) -> None:
    printing.print_fields([("Jobs", ", ".join(template.status.job_depends_on_list) or "<none>")])
    printing.print_data({"Spec": template.spec}, "yaml")


add_verbs(command, View(JOB_TEMPLATE, ("QUEUE", "JOBS"), _row, _print_details))
