import time
from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path

import click
import uvloop

from volcano_py.api.base import Object
from volcano_py.api.job import JOB
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.cli import kubectl, printing
from volcano_py.cli.answers import print_answers
from volcano_py.cli.line import with_place_in_line
from volcano_py.cli.live import read_objects, read_scheduler_names, take_snapshot, with_config
from volcano_py.cli.parameters import FILE
from volcano_py.cli.reader import ASK_FOR_VIEWER
from volcano_py.cluster.pods.pod import DEMANDING
from volcano_py.errors import UserError
from volcano_py.explanation.answer import Answer
from volcano_py.explanation.groupless import ANSWERS, SUSPENDED, check_scheduler
from volcano_py.explanation.manifests import Manifest, read_manifests
from volcano_py.explanation.outside import (
    any_unplaced,
    stopped_roles,
    with_job_status,
    with_warnings,
)
from volcano_py.explanation.rehearsal import Rehearsal
from volcano_py.explanation.subject import Neighbourhood, Subject, split_name
from volcano_py.explanation.submission import Submission
from volcano_py.kube.client import ApiError, Client
from volcano_py.kube.credentials import Credentials
from volcano_py.kube.lease import readable_leases
from volcano_py.scheduling.framework.hooks import Feed
from volcano_py.simulation.snapshot import Snapshot, load

_NEAR = (POD_GROUP, POD)


@click.command("explain")
@click.argument("name", required=False)
@click.option(
    "-f",
    "--filename",
    "files",
    type=FILE,
    multiple=True,
    help="Try these manifests in a dry run. Repeatable; - is standard input.",
)
@click.option("--snapshot", type=FILE, help="Work offline, from this file.")
@click.option(
    "--scheduler-conf", metavar="PRESET|FILE", help="Else the installed or recorded config."
)
@kubectl.namespace_option
@kubectl.output_option
@kubectl.connection_options
def command(
    name: str | None,
    files: tuple[Path, ...],
    snapshot: Path | None,
    scheduler_conf: str | None,
    namespace: str | None,
    output: str | None,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Say why a Job, PodGroup or pod waits, or what would become of new ones.

    NAME may also be job/NAME, pg/NAME or pod/NAME. Nothing is written to the cluster.
    """
    if (name is None) != bool(files):
        raise click.UsageError("give either NAME or -f FILE")
    manifests = [manifest for path in files for manifest in read_manifests(path)]
    if snapshot:
        state = with_config(load(snapshot), scheduler_conf)
        if state.config_text is None:
            printing.warn("The snapshot has no config, so the default one is assumed.")
        now, place = state.taken, kubectl.checked_name(namespace or "default")
        answers = (
            [_explain(state, place, name)] if name is not None else _try(state, place, manifests)
        )
    else:
        credentials = Credentials(kubeconfig, context)
        now, place = time.time(), kubectl.checked_name(namespace or credentials.namespace)
        answers = uvloop.run(_ask(credentials, scheduler_conf, place, name, manifests))
    if output:
        printing.print_data(
            {"items": [answer.model_dump(by_alias=True) for answer in answers]}, output
        )
    else:
        print_answers(answers, now, dry_run=name is None)


async def _ask(
    credentials: Credentials,
    config: str | None,
    namespace: str,
    name: str | None,
    manifests: Sequence[Manifest],
) -> list[Answer]:
    async with Client(credentials) as client:
        answers = await _answers(client, config, namespace, name, manifests)
        leases = await readable_leases(client) if any_unplaced(answers) else []
    return with_warnings(answers, list(stopped_roles(leases, time.time())))


async def _answers(
    client: Client,
    config: str | None,
    namespace: str,
    name: str | None,
    manifests: Sequence[Manifest],
) -> list[Answer]:
    # One's own namespace comes first: it is quick, and may be all that one can read.
    known, gang_key = (None, "") if name is None else await _on_record(client, namespace, name)
    if known and (known.verdict != "Waits" or known.remedy):
        return [known]
    try:
        state = await take_snapshot(client, config)
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        if known is None:
            advice = "ask for a `volcano-py snapshot`, and pass it as --snapshot"
            raise UserError(f"a dry run reads the whole cluster; {advice} ({error})") from error
        known = await with_place_in_line(client, known, gang_key)
        advice = "" if known.position else f" For a place in the line, {ASK_FOR_VIEWER}."
        printing.warn(f"You may not read the whole cluster, so this is what is on record.{advice}")
        return [known]
    return _try(state, namespace, manifests) if name is None else [_explain(state, namespace, name)]


async def _on_record(client: Client, namespace: str, text: str) -> tuple[Answer, str]:
    """Also give the key of the gang, which is empty if there is none."""
    kinds, name = split_name(text)
    kubectl.checked_name(name)
    objects: list[Object] = []
    refusals = []
    for kind in _NEAR:
        try:
            objects += [c.object for c in await read_objects(client, [kind], namespace) if c.object]
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            refusals.append(error)
    ours = await read_scheduler_names(client)
    near = Neighbourhood(namespace, objects, ours)
    for wanted in kinds:
        if subject := near.find(wanted, name):
            # A suspended batch/v1 Job keeps its PodGroup, which cannot say why it has no pods.
            idle = wanted == JOB.name and not any(p.state in DEMANDING for p in subject.pods)
            own = await _suspension(client, namespace, name, ours) if idle else None
            return own or await _with_job_status(client, subject), subject.gang_key
    # One who can list neither kind cannot tell that a Job has none.
    could_be_job = JOB.name in kinds and len(refusals) < len(_NEAR)
    if could_be_job and (answer := await _job_without_group(client, namespace, name, ours)):
        return answer, ""
    raise refusals[0] if refusals else near.not_found(kinds, name)


async def _with_job_status(client: Client, subject: Subject) -> Answer:
    answer, owner = subject.recorded(), subject.group and subject.group.metadata.controller
    if not owner or not JOB.is_kind_of(owner):
        return answer
    job = await kubectl.find_if_allowed(client, JOB.path(subject.namespace, owner.name))
    return with_job_status(answer, job) if job else answer


async def _job_without_group(
    client: Client, namespace: str, name: str, ours: Sequence[str]
) -> Answer | None:
    for kind, answer in ANSWERS.items():
        if job := await kubectl.find_if_allowed(client, kind.path(namespace, name)):
            if kind is not JOB:
                check_scheduler(job, ours)
            return answer(job)
    return None


async def _suspension(
    client: Client, namespace: str, name: str, ours: Sequence[str]
) -> Answer | None:
    answer = await _job_without_group(client, namespace, name, ours)
    return answer if answer and (answer.reason or "").startswith(SUSPENDED) else None


def _explain(state: Snapshot, namespace: str, text: str) -> Answer:
    kinds, name = split_name(text)
    objects = [change.object for change in state.objects if change.object]
    rehearsal = _rehearse(state)
    near = Neighbourhood(namespace, objects, state.scheduler_names)
    for kind in kinds:
        if subject := near.find(kind, name):
            return rehearsal.answer(subject)
    raise near.not_found(kinds, name)


def _try(state: Snapshot, namespace: str, manifests: Sequence[Manifest]) -> list[Answer]:
    submission = Submission(_rehearse(state), namespace)
    try:
        return submission.answers(manifests)
    finally:
        for note in submission.notes:
            printing.warn(note)


def _rehearse(state: Snapshot) -> Rehearsal:
    rehearsal = Rehearsal(state)
    for name, plugin in rehearsal.scheduler.policy.plugins.items():
        if plugin.measures or isinstance(plugin, Feed):
            printing.warn(f"The plugin {name} runs here without the scheduler's measurements.")
    return rehearsal
