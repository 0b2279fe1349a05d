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
from tests.soak.edits import NAMES
from tests.soak.options import Options
from tests.soak.release import prepare_release
from tests.soak.run import UPGRADE, Soak
from volcano_py.sandbox.control_plane import Sandbox

# These two stop every role for long, so they come half as often.
_DECK = (*NAMES, *(name for name in NAMES if name not in ("restart_api_server", "pause_etcd")))
_BEFORE_AN_UPGRADE = (
    *("kill", "freeze", "throttle", "fail_requests", "fail_after_writing", "lose_bind_answers"),
    *("reset_connections", "expire_watches", "recreate_node", "recreate_queue"),
)
"""Faults that release 0.1.0 was built to survive."""
_FAULTS_PER_ROUND = 25
_MEAN_GAP_SECONDS = 1.5


@click.command(context_settings={"show_default": True})
@click.option("--faults", type=click.IntRange(min=1), default=200)
@click.option("--only", type=click.Choice(NAMES), multiple=True, help="Draw from just these.")
@click.option("--seed", default=1)
@click.option("--lease-seconds", type=click.IntRange(6, 30), default=21, help="More if it is busy.")
@click.option("--plant", type=click.Choice(list(BUGS)), help="Run the scheduler with this bug.")
@click.option("--sharded/--unsharded", default=True, help="Hard mode, with the role sharding.")
@click.option("--all-active", is_flag=True, help="Both batch replicas schedule.")
@click.option("--upgrade-from", metavar="COMMIT|FOLDER", help="Begin with this release's source.")
@click.option("--keep", is_flag=True, help="Save the logs and the history even if all is well.")
def main(faults, only, seed, lease_seconds, plant, sharded, all_active, upgrade_from, keep):
    """Run every feature under faults, and check the invariants from outside."""
    if all_active and not sharded:
        raise click.UsageError("--all-active needs --sharded")
    if plant and upgrade_from:
        raise click.UsageError("--plant does not go with --upgrade-from")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    random, plan = Random(seed), []
    if upgrade_from:
        plan += [
            *random.sample(_BEFORE_AN_UPGRADE, min(len(_BEFORE_AN_UPGRADE), faults // 2)),
            UPGRADE,
        ]
    while len(plan) < faults:
        plan += random.sample(deck := only or _DECK, len(deck))
    began = time.time()
    with Sandbox() as sandbox:
        sandbox.start_cluster()
        cluster, accounts = Cluster(sandbox), Accounts(sandbox)
        release = upgrade_from and prepare_release(upgrade_from, sandbox.folder)
        options = Options(seed, lease_seconds, sharded, all_active, bug=plant, release=release)
        with Soak(cluster, accounts, options) as soak:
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
        if keep:
            click.echo(f"See {_keep(soak)}")


def _keep(soak):
    folder = Path(tempfile.mkdtemp(prefix="volcano-py-soak-"))
    for replica in soak.fleet.replicas:
        shutil.copy(replica.process.log_file, folder / f"{replica.name}.log")
    for name in ("changes", "writes", "troubles"):
        records = getattr(soak.history, name)
        fields = (each._asdict() if isinstance(each, tuple) else vars(each) for each in records)
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(each) + "\n" for each in fields))
    return folder


main()
