"""`make soak`. docs/results/soak.md has the method."""

import json
import os
import shutil
import tempfile
import time
from pathlib import Path
from random import Random

import click

from tests.e2e.harness import Cluster
from tests.e2e.harness.accounts import Accounts
from tests.soak.bugs import BUGS
from tests.soak.faults import NAMES
from tests.soak.run import Soak
from volcano_py.sandbox.control_plane import Sandbox

# A restart stops every role for long, so it comes half as often.
_DECK = (*NAMES, *(name for name in NAMES if name != "restart_api_server"))
_FAULTS_PER_ROUND = 25
_MEAN_GAP_SECONDS = 1.5


@click.command(context_settings={"show_default": True})
@click.option("--faults", type=click.IntRange(min=1), default=200)
@click.option("--seed", default=1)
@click.option("--lease-seconds", type=click.IntRange(6, 30), default=9, help="More if it is busy.")
@click.option("--plant", type=click.Choice(list(BUGS)), help="Run the scheduler with this bug.")
@click.option("--sharded/--unsharded", default=True, help="Hard mode, with the role sharding.")
def main(faults, seed, lease_seconds, plant, sharded):
    """Run every feature under faults, and check the invariants from outside."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    random, plan = Random(seed), []
    while len(plan) < faults:
        plan += random.sample(_DECK, len(_DECK))
    began = time.time()
    with Sandbox() as sandbox:
        sandbox.start_cluster()
        cluster, accounts = Cluster(sandbox), Accounts(sandbox)
        with Soak(cluster, accounts, seed, lease_seconds, plant, sharded=sharded) as soak:
            for done in range(0, faults, _FAULTS_PER_ROUND):
                soak.round(plan[done : min(done + _FAULTS_PER_ROUND, faults)], _MEAN_GAP_SECONDS)
                click.echo(
                    f"{time.time() - began:4.0f} s: {soak.counts['faults']} faults, "
                    f"{soak.counts['pods bound']} pods bound, load {os.getloadavg()[0]:.1f}"
                )
                if soak.violations:
                    break
        for name, count in sorted(soak.counts.items()):
            click.echo(f"{count:7} {name}")
        for rule, at, evidence, excuse in soak.findings:
            verdict = f"excused ({excuse})" if excuse else "VIOLATION"
            click.echo(f"{time.strftime('%T', time.gmtime(at))} {verdict}: {rule}: {evidence}")
        if soak.violations:
            raise click.ClickException(f"{len(soak.violations)} violations; see {_keep(soak)}")
        click.echo("No violation, and all work that fits was bound.")


def _keep(soak):
    folder = Path(tempfile.mkdtemp(prefix="volcano-py-soak-"))
    for replica in soak.fleet.replicas:
        shutil.copy(replica.process.log_file, folder / f"{replica.name}.log")
    for name, records in vars(soak.history).items():
        fields = (each._asdict() if isinstance(each, tuple) else vars(each) for each in records)
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(each) + "\n" for each in fields))
    return folder


main()
