"""Snapshots of the simulated cluster, and the commands that read them."""

import textwrap

from click.testing import CliRunner

from volcano_py.api.kinds import Change
from volcano_py.cli.main import main
from volcano_py.simulation.snapshot import Snapshot


def snapshot_of(sim, config=None):
    objects = [
        Change(kind, key, kind.model.model_validate(body))
        for (kind, key), body in sim.objects.items()
    ]
    return Snapshot(sim.now, objects, config and textwrap.dedent(config))


def saved(sim, folder, config=None):
    path = folder / "snapshot.json"
    path.write_text("".join(snapshot_of(sim, config).lines()))
    return path


def cli(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
