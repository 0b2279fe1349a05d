"""The flags that choose who takes part in a benchmark."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from benchmarks.rig import configs
from benchmarks.rig.contenders import VOLCANO_PY, Contender, from_command_line
from volcano_py.sandbox.operator_process import OperatorProcess


def configured(config: Path | None) -> Contender:
    flags = configs.flags(config)
    return replace(VOLCANO_PY, process=lambda sandbox: OperatorProcess(sandbox, *flags))


def chosen_from(*peers: Contender) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the argument `field`: volcano-py, these peers, and any that the user adds."""
    names = [contender.name for contender in (VOLCANO_PY, *peers)]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @click.option("--only", type=click.Choice(names), multiple=True, default=names)
        @click.option(
            "--scheduler",
            "others",
            type=from_command_line,
            multiple=True,
            metavar="SCHEDULER_NAME=COMMAND",
            help="Also measure this one. It finds the cluster in KUBECONFIG, or in {kubeconfig}.",
        )
        @configs.option
        @functools.wraps(command)
        def choose(
            only: tuple[str, ...],
            others: tuple[Contender, ...],
            scheduler_conf: Path | None,
            **options: Any,
        ) -> None:
            known = (configured(scheduler_conf), *peers)
            field = [*(contender for contender in known if contender.name in only), *others]
            if len({contender.name for contender in field}) < len(field):
                raise click.UsageError("two schedulers have the same name")
            command(field=field, **options)

        return choose

    return decorate
