"""No failure of a list or a watch that kopf holds stops the process, or leaves it deaf or hung."""

import contextlib

from tests.e2e.harness import eventually
from tests.soak.checker.history import History
from tests.soak.gateway import Gateway

QUEUES = "/apis/scheduling.volcano.sh/v1beta1/queues"


def test_the_watch_of_queues_outlasts_each_kind_of_error(cluster, start_operator):
    for_watches, for_lists = ["error event", "garbled event", "400", "404"], ["410"]
    for_discovery, limits = ["400"], []

    def meddler(request):
        if request.path == "/apis" and for_discovery:
            return for_discovery.pop()
        if (request.method, request.path) != ("GET", QUEUES):
            return None
        if "watch" in request.query:
            return for_watches.pop() if for_watches else None
        limits.append(request.query.get("limit"))
        return for_lists.pop() if for_lists and gateway.mishaps["404"] else None

    gateway = Gateway(cluster.sandbox, cluster.sandbox.port, History(), "controllers", "only")
    with contextlib.closing(gateway):
        gateway.meddlers.append(meddler)
        # So long that only kopf's watch, and no list on a timer, can bring the new queue.
        operator = start_operator("--watch-timeout=600", proxy=gateway)
        eventually(lambda: for_discovery + for_watches + for_lists, [])
        eventually(lambda: QUEUES in gateway.watched())

        cluster.add_queue("late")

        eventually(lambda: cluster.get("queue", "late")["status"]["state"], "Open")
        assert operator.metric("volcano_watch_errors_total", kind="queues.scheduling.volcano.sh")
        assert None not in limits
        assert operator.stop() == 0
        assert "Traceback" not in operator.log
