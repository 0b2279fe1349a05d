import sys
from pathlib import Path

import click

from volcano_py.cli.kubectl import with_client
from volcano_py.cli.live import take_snapshot
from volcano_py.cli.parameters import FILE
from volcano_py.errors import UserError
from volcano_py.kube.client import Client
from volcano_py.simulation.snapshot import Snapshot


@click.command("snapshot")
@click.argument("file", type=FILE)
@click.option(
    "--scheduler-conf", metavar="PRESET|FILE", help="Record this config. Else the installed one."
)
@with_client
async def command(client: Client, file: Path, scheduler_conf: str | None) -> None:
    """Save the scheduling state in FILE, or print it if FILE is -.

    It holds no env values, commands or Secrets. `explain` and `simulate` read it offline.
    """
    snapshot = await take_snapshot(client, scheduler_conf)
    if str(file) == "-":
        sys.stdout.writelines(snapshot.lines())
        return
    try:
        _save(snapshot, file)
    except OSError as error:
        raise UserError(f"{file}: cannot write it: {error.strerror}") from error
    click.echo(f"saved {len(snapshot.objects)} objects in {file}")


def _save(snapshot: Snapshot, file: Path) -> None:
    """An earlier file is replaced only by a whole one."""
    if file.exists() and not file.is_file():  # A pipe, which must stay one.
        file.write_text("".join(snapshot.lines()))
        return
    file = file.resolve()
    draft = file.with_name(f".{file.name}.part")
    try:
        with draft.open("w") as stream:
            stream.writelines(snapshot.lines())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
