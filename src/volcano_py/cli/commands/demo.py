import click
from rich.console import Console

from volcano_py.sandbox.demo.story import run_demo
from volcano_py.sandbox.interrupts import interrupt_on_termination


@click.command("demo")
def command() -> None:
    """Watch two training jobs deadlock under kube-scheduler, then finish under volcano-py."""
    interrupt_on_termination()
    run_demo(Console(highlight=False))
