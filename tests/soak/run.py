"""A soak: rounds of overlapping faults under load, each followed by a calm and a verdict."""

import contextlib
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

from tests.soak import work, world
from tests.soak.checker.history import PATHS, History, Recorder
from tests.soak.checker.rest import restless_writes, unsettled
from tests.soak.checker.safety import Finding, replay
from tests.soak.faults import Faults
from tests.soak.fleet import Fleet
from tests.soak.users import Users
from volcano_py.sandbox.process import LOOPBACK

_PATIENCE_SECONDS = 120
"""Since the last progress, so that a slow machine is not taken for a stall."""
_BINDS_PER_FAULT = 2
_LONGEST_GAP_SECONDS = 20
_QUIET_SECONDS = 3
_MOST_REWRITES = 5


class Soak(contextlib.ExitStack):
    def __init__(self, cluster, accounts, seed, lease_seconds, bug=None, *, sharded=False):
        super().__init__()
        self.history = History()
        self.findings = []
        self.counts = Counter()
        self._cluster = cluster
        self._accounts = accounts
        self._seed = seed
        self._lease_seconds = lease_seconds
        self._sharded = sharded
        self._bug = bug
        self._random = Random(seed)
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
        self._users.arriving, began = True, time.time()
        with ThreadPoolExecutor(len(faults)) as pool:
            injected = []
            for name in faults:
                time.sleep(self._random.uniform(0, 2 * mean_gap))
                self._await_binds(began, _BINDS_PER_FAULT * len(injected))
                injected.append(
                    pool.submit(getattr(self._faults, name), Random(self._random.random()))
                )
        for fault in injected:
            fault.result()
        self.counts["faults"] += len(faults)
        self._users.arriving = False
        self._stalls += [Finding("progress", time.time(), each) for each in self._drain()]
        if not self._stalls:
            self._stalls += [Finding("settling", time.time(), each) for each in self._settle()]
        findings, picture = replay(self.history)
        self.findings = [*findings, *self._stalls, *self.fleet.findings, *self.fleet.complaints()]
        self._count(picture)

    def _set_up(self):
        cluster, sandbox = self._cluster, self._cluster.sandbox
        cluster.allow_rejections = True  # The checker judges them.
        namespaces = [cluster.namespace, cluster.add_namespace()]
        self._accounts.allow_leases(cluster.namespace)
        self._recorder = Recorder(
            self.history, (LOOPBACK, sandbox.port), sandbox.certificate, sandbox.token
        )
        self.callback(self._recorder.close)
        self.callback(sandbox.kube_scheduler.start(wait=False).kill)
        cluster.create(world.nodes(), world.hyper_nodes(), world.fittings(namespaces))
        cluster.create(world.queues(namespaces), work.residents())
        self.fleet = Fleet(cluster, self.history, self._lease_seconds, self._sharded, self._bug)
        self.callback(self.fleet.close)
        self.fleet.start()
        self._users = Users(cluster, self._recorder, namespaces, Random(f"work {self._seed}"))
        self._faults = Faults(cluster, self.fleet, self.history, namespaces)
        pool = self.enter_context(ThreadPoolExecutor())
        self.callback(self._over.set)
        chores = (
            self.fleet.revive,
            self._users.submit,
            self._users.clear_away,
            self._users.provision,
        )
        self._chores = [pool.submit(self._repeat, chore) for chore in chores]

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

    def _unsettled(self):
        return set(unsettled({kind: self._recorder.live(kind) for kind in PATHS}))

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
            for path, count in Counter(w.path for w in writes if w.method != "POST").most_common(1):
                if count > _MOST_REWRITES:
                    return [f"{path} was written {count} times with nothing changing"]
            quiet = now - max([right_since or now, *(write.at for write in writes)])
            if quiet > _QUIET_SECONDS and self._recorder.caught_up():
                return []
            if now > deadline:
                return sorted(wrong) or [f"the writes never end: {writes[-3:]}"]
            self._pause()

    def _count(self, picture):
        pods = [pod for members in picture.members.values() for pod in members.values()]
        counts = Counter(faults=self.counts["faults"]) + self._users.counts + self.fleet.exits
        counts["pods bound"] = len(picture.bound_at)
        counts.update(f"pods {_why_evicted(pod.eviction)}" for pod in pods if pod.eviction)
        counts["pods lost with their node"] = sum(pod.lost for pod in pods)
        counts.update(f"excused: {each.excuse}" for each in self.findings if each.excuse)
        for replica in self.fleet.replicas:
            counts.update({f"met: {name}": n for name, n in replica.gateway.mishaps.items()})
        self.counts = counts


def _why_evicted(message):
    if "its replacement has room" in message:
        return "moved"
    if "was released" in message:
        return "released"
    if "outlasted its estimate" in message:
        return "evicted for an overrun"
    return "preempted" if "its priority" in message else "reclaimed"
