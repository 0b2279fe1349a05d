"""A soak: rounds of overlapping faults under load, each followed by a calm and a verdict."""

import contextlib
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby
from random import Random

from tests.e2e.harness import eventually
from tests.e2e.harness.chart import RELEASE, render
from tests.soak import work, world
from tests.soak.checker.features import billed_part
from tests.soak.checker.history import PATHS, History, Recorder
from tests.soak.checker.rest import changed_decisions, decisions, restless_writes, unsettled
from tests.soak.checker.safety import Finding, replay
from tests.soak.edits import Edits
from tests.soak.faults import ensure
from tests.soak.fleet import Fleet
from tests.soak.users import Users
from volcano_py.api.crds import custom_resource_definitions
from volcano_py.sandbox.process import LOOPBACK

UPGRADE = "upgrade"
_PATIENCE_SECONDS = 120
"""Since the last progress, so that a slow machine is not taken for a stall."""
_BINDS_PER_FAULT = 2
_LONGEST_GAP_SECONDS = 20
_QUIET_SECONDS = 3
_MOST_REWRITES = 5


class Soak(contextlib.ExitStack):
    def __init__(self, cluster, accounts, options):
        super().__init__()
        self.history = History()
        self.findings = []
        self.counts = Counter()
        self._cluster = cluster
        self._accounts = accounts
        self._options = options
        self._random = Random(options.seed)
        self._stalls = []
        self._over = threading.Event()
        self._chores = []

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._set_up()
            on_failure.pop_all()
        return self

    @property
    def violations(self):
        return [finding for finding in self.findings if not finding.excuse]

    def round(self, faults, mean_gap):
        """Inject the named faults, let the work drain, and judge all that has happened so far."""
        self._users.arriving = True
        for is_upgrade, names in groupby(faults, UPGRADE.__eq__):
            if is_upgrade:
                self._upgrade()
            else:
                self._inject(list(names), mean_gap)
        self.counts["faults"] += len(faults)
        self._users.arriving = False
        self._stalls += [Finding("progress", time.time(), each) for each in self._drain()]
        if not self._stalls:
            self._stalls += [Finding("settling", time.time(), each) for each in self._settle()]
        if not (self._stalls or self._options.small):
            self._stalls += [Finding("rebuilt", time.time(), each) for each in self._rebuild()]
        findings, picture = replay(self.history)
        self.findings = [*findings, *self._stalls, *self.fleet.findings, *self.fleet.complaints()]
        self._count(picture)

    def _inject(self, faults, mean_gap):
        began, injected = time.time(), []
        with ThreadPoolExecutor(len(faults)) as pool:
            for name in faults:
                time.sleep(self._random.uniform(0, 2 * mean_gap))
                self._await_binds(began, _BINDS_PER_FAULT * len(injected))
                fault = getattr(self._faults, name)
                injected.append(pool.submit(fault, Random(self._random.random())))
        for fault in injected:
            fault.result()

    def _set_up(self):
        cluster, sandbox = self._cluster, self._cluster.sandbox
        cluster.allow_rejections = True  # The checker judges them.
        self._namespaces = namespaces = [cluster.namespace, cluster.add_namespace()]
        self._accounts.allow_leases(cluster.namespace)
        self._allow_probation()
        if release := self._options.release:
            _define(cluster, release.definitions())
        self._recorder = Recorder(
            self.history, (LOOPBACK, sandbox.port), sandbox.certificate, sandbox.token
        )
        self.callback(self._recorder.close)
        self.callback(sandbox.kube_scheduler.start(wait=False).kill)
        cluster.create(world.nodes(), world.hyper_nodes(), world.fittings(namespaces))
        cluster.create(world.queues(namespaces), work.residents())
        self.fleet = Fleet(cluster, self.history, self._options)
        self.callback(self.fleet.close)
        random = Random(f"work {self._options.seed}")
        self._users = Users(cluster, self._recorder, namespaces, random, work.KINDS)
        if not release:
            self._use_new_features()
        self.fleet.start()
        self._faults = Edits(cluster, self.fleet, self.history, namespaces)
        pool = self.enter_context(ThreadPoolExecutor())
        self.callback(self._over.set)
        chores = (
            self.fleet.revive,
            self._users.submit,
            self._users.clear_away,
            self._users.provision,
            self._users.try_spent_budget,
        )
        self._chores = [pool.submit(self._repeat, chore) for chore in chores]

    def _allow_probation(self):
        """The chart grants the right to annotate nodes only with a config that needs it."""
        chart = render(f"--set-literal=scheduler.config={world.scheduler_config()}")
        kinds = ("ClusterRole", "ClusterRoleBinding")
        self._cluster.create(chart[kind, f"{RELEASE}-fence"] for kind in kinds)

    def _use_new_features(self):
        cluster, templates = self._cluster, list(work.flow_templates(self._random))
        placed = [world.in_namespace(each, n) for each in templates for n in self._namespaces]
        for manifest in (*world.new_nodes(), world.spent_queue(), *placed):
            ensure(cluster, manifest)
        for name, spec in world.new_queue_fields().items():
            eventually(partial(cluster.patch, "queue", name, {"spec": spec}))
        self._users.kinds = work.KINDS + work.NEW_KINDS

    def _upgrade(self):
        """As `helm upgrade` does, while work goes on arriving."""
        _define(self._cluster, custom_resource_definitions())
        self.fleet.upgrade()
        self._use_new_features()

    def _repeat(self, chore):
        while not self._over.wait(0.3):
            chore()

    def _pause(self):
        time.sleep(0.25)
        for chore in self._chores:
            if chore.done():
                chore.result()

    def _await_binds(self, since, count):
        """Faults show little while nobody leads, as would be usual on a slow machine."""
        deadline = time.time() + _LONGEST_GAP_SECONDS
        while time.time() < deadline:
            binds = [w for w in self.history.writes if w.at > since and w.path.endswith("/binding")]
            if sum(write.status == 201 and write.role == "batch" for write in binds) >= count:
                return
            self._pause()

    def _live(self):
        return {kind: self._recorder.live(kind) for kind in PATHS}

    def _unsettled(self):
        return set(unsettled(self._live()))

    def _drain(self):
        """Give what is left once no work has finished for a long time."""
        began = time.time()
        while not self._users.done:
            if time.time() > max(began, self._users.progressed_at) + _PATIENCE_SECONDS:
                left = [f"{kind} {key} never finished" for kind, key in self._users.open.copy()]
                waiting = sorted(each for each in self._unsettled() if "but waits" in each)
                return left + waiting or ["work is refused for good"]
            self._pause()
        return []

    def _settle(self):
        """Wait until every status is true and nothing is written any more."""
        fewest, deadline, right_since = float("inf"), 0.0, None
        while True:
            now, wrong = time.time(), self._unsettled()
            if len(wrong) < fewest:
                fewest, deadline = len(wrong), now + _PATIENCE_SECONDS
            right_since = None if wrong else right_since or now
            writes = restless_writes(self.history, right_since or now)
            # A hand-over meets a few 404s and 409s. Endless ones are reported at the deadline.
            taken = (w.path for w in writes if w.method != "POST" and w.status not in (404, 409))
            for path, count in Counter(taken).most_common(1):
                if count > _MOST_REWRITES:
                    return [f"{path} was written {count} times with nothing changing"]
            quiet = now - max([right_since or now, *(write.at for write in writes)])
            if quiet > _QUIET_SECONDS and self._recorder.caught_up():
                return []
            if now > deadline:
                return sorted(wrong) or [f"the writes never end: {writes[-3:]}"]
            self._pause()

    def _rebuild(self):
        """A reload drops every cache, and a new process knows only the objects."""
        before = decisions(self._live())
        for disturb in (self.fleet.reload, self.fleet.roll_batch_leader):
            disturb()
            if wrong := self._settle() or list(changed_decisions(before, decisions(self._live()))):
                return [f"after {disturb.__name__}, {each}" for each in wrong]
        return []

    def _count(self, picture):
        pods = [pod for members in picture.members.values() for pod in members.values()]
        counts = Counter(faults=self.counts["faults"]) + self._users.counts + self.fleet.exits
        counts["pods bound"] = len(picture.bound_at)
        counts.update(f"pods {_why_evicted(pod.eviction)}" for pod in pods if pod.eviction)
        counts["pods lost with their node"] = sum(pod.lost for pod in pods)
        counts["percent of GPU-hours billed"] = round(100 * (billed_part(picture) or 0))
        counts.update(f"excused: {each.excuse}" for each in self.findings if each.excuse)
        for replica in self.fleet.replicas:
            counts.update({f"met: {name}": n for name, n in replica.gateway.mishaps.items()})
        self.counts = counts


def _define(cluster, definitions):
    for each in definitions:
        versions = {"spec": {"versions": each["spec"]["versions"]}}
        cluster.patch("customresourcedefinition", each["metadata"]["name"], versions)


def _why_evicted(message):
    if "its replacement has room" in message:
        return "moved"
    if "reached its time limit" in message:
        return "ended at a time limit"
    if message.startswith("evicted since node"):
        return "evicted for maintenance" if "maintenance" in message else "evicted for a fault"
    if "was released" in message:
        return "released"
    if "outlasted its estimate" in message:
        return "evicted for an overrun"
    return "preempted" if "its priority" in message else "reclaimed"
