"""A cgroup for each node, below the caller's own, so that every limit on the caller still holds."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from tests.e2e.harness import eventually

_PREFIX = "volcano-py-e2e"
_NEEDED = ("cpu", "cpuset", "memory", "pids")
# A node weighs as much as three ordinary processes, so that a busy machine does not starve it.
_WEIGHTS = {"cpu.shares": "3072", "cpu.weight": "300"}


@dataclass(frozen=True)
class Hierarchy:
    """A tree of cgroups. v1 has several, each with its `controllers`; v2 has one, with none."""

    own: Path
    """The caller's cgroup."""
    controllers: str = ""


def hierarchies(proc=Path("/proc/self")):
    """Give the v1 hierarchies if they hold the controllers, or else the one of v2."""
    memberships = dict(line.split(":", 2)[1:] for line in _lines(proc / "cgroup"))
    found = {}
    for line in _lines(proc / "mountinfo"):
        _, _, _, root, mount_point, *_, kind, _, options = line.split(" ")
        for controllers, path in memberships.items():
            if controllers:
                matches = kind == "cgroup" and {*controllers.split(",")} <= {*options.split(",")}
            else:
                matches = kind == "cgroup2"
            if matches and Path(path).is_relative_to(root):
                own = mount_point / Path(path).relative_to(root)
                found.setdefault(controllers, Hierarchy(own, controllers))
    v2 = found.pop("", None)
    return [v2] if v2 and "memory" not in found else list(found.values())


def missing(trees):
    """Say what keeps us from making cgroups in these hierarchies."""
    v2 = _v2(trees)
    offered = ",".join(tree.controllers for tree in trees).split(",")
    if v2:
        offered = _words(v2 / "cgroup.controllers")
    if absent := [name for name in _NEEDED if name not in offered]:
        return [f"the cgroup controllers {', '.join(absent)}"]
    if locked := [str(tree.own) for tree in trees if not os.access(tree.own, os.W_OK)]:
        return [f"write access to the cgroup {locked[0]}"]
    if v2 and not _delegates(v2) and not {*_words(v2 / "cgroup.procs")} <= _lineage():
        return [
            f"a cgroup of its own, since other programs share {v2}: "
            "run `systemd-run --scope -p Delegate=yes make e2e-real`"
        ]
    return []


@contextlib.contextmanager
def room_for_nodes(trees):
    """Make the caller's cgroup able to have children with controllers, and restore it after."""
    for tree in trees:
        for group in tree.own.glob(f"{_PREFIX}-*"):
            owner = group.name.removeprefix(f"{_PREFIX}-").partition("-")[0]
            if not Path("/proc", owner).exists():  # Left by a run that was killed.
                _remove(group)
    v2 = _v2(trees)
    if not v2 or _delegates(v2):
        yield
        return
    leaf = v2 / _name("caller")
    _delegate(v2, leaf)
    try:
        yield
    finally:
        _switch_controllers(v2, "-")
        _move_processes(leaf, v2)
        leaf.rmdir()


class NodeCgroup:
    """One node's cgroup in each hierarchy. A process joins by writing its id to all `entrances`."""

    def __init__(self, trees, node):
        self._is_v2 = bool(_v2(trees))
        self._groups = [tree.own / _name(node) for tree in trees]
        self.entrances = [group / "cgroup.procs" for group in self._groups]

    def create(self):
        for group in self._groups:
            group.mkdir()
            for name, weight in _WEIGHTS.items():
                if (group / name).exists():
                    (group / name).write_text(weight)
            if not self._is_v2 and (group / "cpuset.cpus").exists():
                for name in ("cpuset.cpus", "cpuset.mems"):  # Empty at first, which admits nobody.
                    (group / name).write_text((group.parent / name).read_text())

    def hand_to_kubelet(self):
        """Call it once the node's cgroup namespace exists, whose root this cgroup then is."""
        if self._is_v2:
            (group,) = self._groups
            _delegate(group, group / "system")
            self.entrances = [group / "system" / "cgroup.procs"]

    def remove(self):
        for group in self._groups:
            _remove(group)


def _name(node):
    return f"{_PREFIX}-{os.getpid()}-{node}"


def _v2(trees):
    return next((tree.own for tree in trees if not tree.controllers), None)


def _delegates(group):
    return {*_NEEDED} <= {*_words(group / "cgroup.subtree_control")}


def _delegate(group, leaf):
    """v2 lets a cgroup pass controllers to its children only while it holds no process itself."""
    leaf.mkdir()
    _move_processes(group, leaf)
    _switch_controllers(group, "+")


def _switch_controllers(group, sign):
    names = _words(group / "cgroup.controllers")
    (group / "cgroup.subtree_control").write_text(" ".join(sign + name for name in names))


def _move_processes(source, target):
    for pid in _words(source / "cgroup.procs"):
        with contextlib.suppress(ProcessLookupError):
            (target / "cgroup.procs").write_text(pid)


def _remove(group):
    def gone():
        with contextlib.suppress(OSError):  # Busy until its last process has ended.
            for folder, _, _ in os.walk(group, topdown=False):
                Path(folder).rmdir()
        return not group.exists()

    eventually(gone)


def _lineage():
    """Give the ids of this process and of those that started it, such as make."""
    found, pid = set(), str(os.getpid())
    while pid != "0":
        found.add(pid)
        pid = Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()[1]
    return found


def _lines(path):
    return path.read_text().splitlines()


def _words(path):
    return path.read_text().split()
