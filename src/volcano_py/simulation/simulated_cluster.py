"""The cluster that a trace is replayed on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from volcano_py.api.kinds import Change
from volcano_py.api.node import NODE
from volcano_py.api.queue import QUEUE
from volcano_py.cluster.queues.models import DEFAULT_MODEL_LABEL
from volcano_py.errors import UserError, suggest
from volcano_py.simulation.checkpoints import CheckpointModel
from volcano_py.simulation.downtimes import Downtime
from volcano_py.simulation.gpu_models import models_of, notes_on_models
from volcano_py.simulation.sheet import Sheet
from volcano_py.simulation.snapshot import Snapshot
from volcano_py.simulation.trace import TraceJob, tenant_name

GPU = "nvidia.com/gpu"
MAX_NODES = 20_000

_START = 1_700_000_000


class SimulatedCluster(NamedTuple):
    state: Snapshot
    """The trace begins at the moment it was taken."""
    weights: Mapping[str, int] = {}
    """By tenant, for the queues that have to be made. The default is 1."""
    faults: Sequence[Downtime] = ()
    maintenance: Sequence[Downtime] = ()
    checkpoints: CheckpointModel = CheckpointModel()

    def notes(self, jobs: Sequence[TraceJob]) -> Iterator[str]:
        """The weights, downtimes and models that have no effect."""
        last = max(job.submit + job.duration for job in jobs)
        for what, downtimes in (("faults", self.faults), ("maintenance windows", self.maintenance)):
            if downtimes and min(each.start for each in downtimes) > last:
                yield f"all {what} begin after the trace's last job could have ended"
        yield from notes_on_models(jobs, models_of(self.state.objects))
        tenants = {job.tenant for job in jobs}
        queues = {change.key for change in self.state.objects if change.kind is QUEUE}
        unweighted = tenants - self.weights.keys()
        for name in self.weights:
            if name in tenants and name in queues:
                yield f"the weight of {name!r} is ignored, since the snapshot has that Queue"
            # A list may well name tenants that are idle, if it leaves out none that is busy.
            elif name not in tenants and unweighted:
                yield f"{name!r} has a weight but no jobs; {suggest(name, unweighted)}"


def uniform_nodes(count: int, gpus: int) -> Snapshot:
    size = gpus * 8000, gpus * 32768, gpus
    return Snapshot(_START, [_node(f"node-{number:05}", *size) for number in range(count)])


def read_nodes(path: Path) -> Snapshot:
    """Read a node list in openb's layout."""
    amounts = ("cpu_milli", "memory_mib", "gpu")
    sheet = Sheet(path, [("sn", *amounts)])
    amount, nodes = sheet.whole(0, 2**40), dict[str, Change[Any]]()
    for row in sheet:
        name = sheet.read(row, "sn", str)
        _check_new(sheet, row.line, name, nodes)
        if len(nodes) == MAX_NODES:
            raise sheet.error(row.line, f"there are more than {MAX_NODES:,} nodes")
        millicores, mebibytes, gpus = (sheet.read(row, column, amount) for column in amounts)
        nodes[name] = _node(name, millicores, mebibytes, gpus, sheet.read(row, "model", str, ""))
    if not nodes:
        raise UserError(f"{path}: has no nodes")
    return Snapshot(_START, list(nodes.values()))


def read_weights(path: Path) -> dict[str, int]:
    """Read tenants' weights. Philly's partition sizes serve as such."""
    layouts = [("tenant", "weight"), ("vc", "node_num")]
    sheet, weights = Sheet(path, layouts), dict[str, int]()
    tenant, weight = next(layout for layout in layouts if set(layout) <= set(sheet.columns))
    for row in sheet:
        name = sheet.read(row, tenant, tenant_name)
        _check_new(sheet, row.line, name, weights)
        weights[name] = sheet.read(row, weight, sheet.whole(1, 65535))
    return weights


def _check_new(sheet: Sheet, line: int, name: str, known: Iterable[str]) -> None:
    if name in known:
        raise sheet.error(line, f"{name!r} is listed twice")


def _node(name: str, millicores: int, mebibytes: int, gpus: int, model: str = "") -> Change[Any]:
    allocatable = {"cpu": f"{millicores}m", "memory": f"{mebibytes}Mi", GPU: gpus, "pods": 110}
    labels = {"kubernetes.io/hostname": name} | ({DEFAULT_MODEL_LABEL: model} if model else {})
    metadata = {"name": name, "labels": labels}
    body = {"metadata": metadata, "status": {"allocatable": allocatable}}
    return Change(NODE, name, NODE.model.model_validate(body))
