"""A dry run of new work, another quota or more nodes. It needs a child process."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from pydantic import Field

from volcano_py.api.base import VALID_NAME, Model, Name, Object
from volcano_py.api.job import JOB, Job
from volcano_py.api.kinds import Change
from volcano_py.api.node import NODE, NodeObject
from volcano_py.api.pod import POD
from volcano_py.api.queue import QUEUE
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.holds import Purpose
from volcano_py.controllers.queue.directory import kind_of
from volcano_py.dashboard.access.sight import Sight
from volcano_py.dashboard.picture import Picture
from volcano_py.dashboard.questions import Subjects
from volcano_py.dashboard.source import WatchedCluster
from volcano_py.errors import UserError
from volcano_py.explanation.answer import Answer
from volcano_py.explanation.manifests import Manifest, parse_manifests
from volcano_py.explanation.rehearsal import Rehearsal
from volcano_py.explanation.submission import Submission
from volcano_py.simulation.snapshot import kinds

MAX_NEW_NODES = 1000
_HOSTNAME = "kubernetes.io/hostname"


class QuotaChange(Model, extra="forbid"):
    queue: Name
    field: Literal["capability", "deserved", "guarantee"]
    amount: int = Field(ge=0, le=10**9)


class NewNodes(Model, extra="forbid"):
    like: Name
    count: int = Field(ge=1, le=MAX_NEW_NODES)


class Proposal(Model, extra="forbid"):
    manifests: str = ""
    namespace: str = Field("default", pattern=VALID_NAME.pattern, max_length=63)
    quota: QuotaChange | None = None
    nodes: NewNodes | None = None


class WhatIfAnswer(NamedTuple):
    submitted: list[Answer]
    """As `explain -f` answers."""
    unblocked: list[tuple[str, Answer]]
    """The gangs that wait today and would then start, by key."""
    notes: list[str]


def what_if(
    source: WatchedCluster, picture: Picture, proposal: Proposal, sight: Sight
) -> WhatIfAnswer:
    text = proposal.manifests.removeprefix("\ufeff")
    manifests = parse_manifests(text, "manifest") if text.strip() else []
    if not (manifests or proposal.quota or proposal.nodes):
        raise UserError("paste a manifest, change a quota or add nodes")
    for manifest in manifests:
        _check_visible(manifest, proposal.namespace, sight)
    snapshot = source.snapshot()
    subjects = Subjects(source).waiting(picture)
    rehearsal = Rehearsal(snapshot)
    gangs = rehearsal.cluster.gangs.by_key
    # A large cluster's snapshot lacks the bound pods, but their names are still taken.
    for key in source.cluster.pods:
        rehearsal.objects.setdefault((POD, key), None)
    submission = Submission(rehearsal, proposal.namespace)
    starts = _start_test(rehearsal)
    subjects = [s for s in subjects if s.gang_key in gangs and not starts(gangs[s.gang_key])]
    unadmitted = {s.gang_key for s in subjects if not gangs[s.gang_key].admitted}
    if proposal.quota:
        rehearsal.put([_with_quota(source, picture, proposal.quota, sight)])
    if proposal.nodes:
        rehearsal.put(_copies(source, proposal.nodes, sight))
    for subject in subjects:
        job = source.objects.get((JOB, f"{subject.namespace}/{subject.name}"))
        if isinstance(job, Job) and subject.gang_key in unadmitted and not subject.pods:
            submission.expect_pods(job, subject.gang_key)
    submitted = submission.answers(manifests, needs_work=False)
    unblocked = []
    for subject in subjects:
        gang = gangs[subject.gang_key]
        if starts(gang):
            unblocked.append((gang.key, submission.answer(subject)))
    return WhatIfAnswer(submitted, unblocked, list(submission.notes))


def _start_test(rehearsal: Rehearsal) -> Callable[[Gang], bool]:
    holds = rehearsal.cluster.holds
    return lambda gang: bool(gang.active and gang.ready) or bool(holds.of(gang, Purpose.NOMINATION))


def _check_visible(manifest: Manifest, default: str, sight: Sight) -> None:
    """Or an error such as "exists already" would tell of the names in another's namespace."""
    if sight.everything:
        return
    metadata = manifest.read(Object, manifest.body).metadata
    kind = next((k for k in kinds().values() if (k.api_version, k.name) == manifest.typed), None)
    if kind is None or kind.namespaced:
        if not sight.sees(metadata.namespace or default):
            raise manifest.error("you may not see its namespace", "metadata")
    elif not (sight.sees_queue(metadata.name) if kind is QUEUE else kind is NODE and sight.nodes):
        raise manifest.error(
            f"you may not see enough of the cluster to try this {kind.name}", "kind"
        )


def _with_quota(
    source: WatchedCluster, picture: Picture, change: QuotaChange, sight: Sight
) -> Change[Any]:
    kind = kind_of(change.queue)
    seen = source.objects.get((kind, change.queue))
    if seen is None or not sight.sees_queue(change.queue):
        raise UserError(f"there is no queue {change.queue!r} that you may see")
    body = seen.wire()
    amounts = body.setdefault("spec", {}).setdefault(change.field, {})
    if change.field == "guarantee":
        amounts = amounts.setdefault("resource", {})
    counted = picture.overview.resources
    amounts[next((name for name in counted if name in amounts), counted[0])] = change.amount
    return Change(kind, change.queue, kind.model.model_validate(body))


def _copies(source: WatchedCluster, wanted: NewNodes, sight: Sight) -> Iterator[Change[NodeObject]]:
    seen = source.objects.get((NODE, wanted.like))
    if not isinstance(seen, NodeObject) or not sight.nodes:
        raise UserError(f"there is no node {wanted.like!r} that you may see")
    taints = [t for t in seen.spec.taints if not t.key.startswith("node.kubernetes.io/")]
    spec = seen.spec.model_copy(update={"unschedulable": False, "taints": tuple(taints)})
    for number in range(1, wanted.count + 1):
        name = f"{wanted.like}-new-{number}"
        fresh = {
            "name": name,
            "labels": seen.metadata.labels | {_HOSTNAME: name},
            "annotations": {},
        }
        metadata = seen.metadata.model_copy(update=fresh)
        yield Change(NODE, name, seen.model_copy(update={"metadata": metadata, "spec": spec}))
