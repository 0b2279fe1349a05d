import click

from volcano_py.api.jobflow import JOB_FLOW, JobFlow
from volcano_py.cli import printing
from volcano_py.cli.workloads import View, add_verbs


@click.group("jobflow")
def command() -> None:
    """Create, inspect and delete JobFlows."""


def _row(flow: JobFlow) -> list[object]:
    state, steps = flow.status.state, flow.spec.steps
    completed = set(flow.status.completed_jobs).intersection(map(flow.job_name, steps))
    return [state.phase or "Pending", f"{len(completed)}/{len(steps)}", state.reason or "-"]


def _print_details(flow: JobFlow) -> None:
    state, records = flow.status.state, flow.status.records
    fields = {
        "Phase": state.phase or "Pending",
        "Reason": state.reason,
        "Message": state.message,
        "Retain policy": flow.spec.job_retain_policy,
    }
    printing.print_fields(fields.items())
    rows = []
    for name, step in flow.spec.steps.items():
        record = records.get(flow.job_name(name))
        progress = [record.name, record.state, record.restart_count] if record else ["-"] * 3
        rows.append([name, ",".join(step.depends_on.targets) or "-", *progress])
    printing.print_section("Steps", ["NAME", "AFTER", "JOB", "PHASE", "RETRIES"], rows)


add_verbs(command, View(JOB_FLOW, ("PHASE", "COMPLETED", "REASON"), _row, _print_details))
