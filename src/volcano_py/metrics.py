"""The Prometheus series. Names that Volcano also has keep its meaning."""

from prometheus_client import Counter, Gauge, Histogram

_MILLISECONDS = [5 * 2**power for power in range(15)]
_SHORT_MILLISECONDS = [4**power / 4 for power in range(9)]
_WAIT_SECONDS = [1, 2, 5, 15, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 48 * 3600]
_WAIT_MILLISECONDS = [1000 * seconds for seconds in _WAIT_SECONDS]


class QueueHistogram:
    """A histogram for each queue, which goes when its queue does."""

    def __init__(self, name: str, documentation: str, buckets: list[int]) -> None:
        self._histogram = Histogram(name, documentation, ["queue_name"], buckets=buckets)
        self._by_queue: dict[str, Histogram] = {}

    def observe(self, queue: str, amount: float) -> None:
        if queue not in self._by_queue:
            self._by_queue[queue] = self._histogram.labels(queue)
        self._by_queue[queue].observe(amount)

    def keep_only(self, queues: set[str]) -> None:
        for queue in self._by_queue.keys() - queues:
            del self._by_queue[queue]
            self._histogram.remove(queue)


SESSION_LATENCY = Histogram(
    "volcano_e2e_scheduling_latency_milliseconds", "Length of a session", buckets=_MILLISECONDS
)
OPENING_LATENCY = Histogram(
    "volcano_open_session_duration_milliseconds",
    "From the start of a session to its first action",
    buckets=_SHORT_MILLISECONDS,
)
ACTION_LATENCY = Histogram(
    "volcano_action_scheduling_latency_milliseconds",
    "Length of an action",
    ["action"],
    buckets=_SHORT_MILLISECONDS,
)
POD_LATENCY = Histogram(
    "volcano_task_scheduling_latency_milliseconds",
    "From a pod's creation to its placement",
    ["stage"],
    buckets=_WAIT_MILLISECONDS,
)
GANG_LATENCY = Histogram(
    "volcano_e2e_job_scheduling_latency_milliseconds",
    "From a gang's creation to its first start",
    buckets=_WAIT_MILLISECONDS,
)
QUEUE_WAIT = QueueHistogram(
    "volcano_queue_wait_seconds", "From a gang's creation to its first start", _WAIT_SECONDS
)
QUEUE_LONGEST_WAIT = Gauge(
    "volcano_queue_longest_wait_seconds", "Age of the oldest gang yet to start", ["queue_name"]
)
SCHEDULE_ATTEMPTS = Counter("volcano_schedule_attempts_total", "Attempts by result", ["result"])
UNSCHEDULED_GANGS = Gauge("volcano_unschedule_job_count", "Gangs that were refused and still wait")
UNSCHEDULED_PODS = Gauge(
    "volcano_unschedule_task_count", "Pending pods of the oldest refused gangs", ["job_id"]
)
EVICTION_PLANS = Counter("volcano_eviction_transactions_total", "Plans that evict", ["action"])
PREEMPTION_VICTIMS = Gauge("volcano_pod_preemption_victims", "Pods that the last preemption took")

NODES_DOWN = Gauge("volcano_nodes_down", "Nodes with the NoExecute taint unreachable or not-ready")
NODES_FLAGGED = Gauge(
    "volcano_nodes_flagged",
    "Nodes that are unfit, faulty beyond the cap, on probation, or have an unreadable window",
    ["state"],
)
LOST_PODS_DELETED = Counter("volcano_lost_pods_deleted_total", "Pods force-deleted from lost nodes")
LOST_PODS_KEPT = Gauge("volcano_lost_pods_kept", "Pods on lost nodes that may not be force-deleted")

DEVICES_ALLOCATABLE = Gauge(
    "volcano_devices_allocatable", "Devices on all nodes, less the unusable ones", ["resource"]
)
DEVICES_ALLOCATED = Gauge("volcano_devices_allocated", "Devices in use or held", ["resource"])
DEVICES_UNUSABLE = Gauge(
    "volcano_devices_unusable",
    "Free devices on nodes that are cordoned, down, or tainted against all our pods",
    ["resource"],
)
DEVICES_FRAGMENTED = Gauge(
    "volcano_devices_fragmented", "Free devices on nodes that are partly in use", ["resource"]
)

_CARD = ["devID", "NodeName"]
CARD_MEMORY = Gauge("volcano_vgpu_device_memory_limit", "Memory of one of HAMi's cards", _CARD)
CARD_SHARES = Gauge("volcano_vgpu_device_shared_number", "Containers that share the card", _CARD)
CARD_ALLOCATED_MEMORY = Gauge(
    "volcano_vgpu_device_allocated_memory", "Memory of the card that is assigned", _CARD
)
CARD_ALLOCATED_CORES = Gauge(
    "volcano_vgpu_device_allocated_cores", "Percent of the card's cores that is assigned", _CARD
)

# Gauges that only rise, since the client would add `_total` to the name of a counter.
JOBS_COMPLETED = Gauge(
    "volcano_job_completed_phase_count", "1 for a Job that completed", ["job_name", "queue_name"]
)
JOBS_FAILED = Gauge(
    "volcano_job_failed_phase_count", "1 for a Job that failed", ["job_name", "queue_name"]
)
FLOWS_SUCCEEDED = Gauge(
    "volcano_jobflow_succeed_phase_count", "JobFlows that succeeded", ["jobflow_namespace"]
)
FLOWS_FAILED = Gauge(
    "volcano_jobflow_failed_phase_count", "JobFlows that failed", ["jobflow_namespace"]
)
POD_CREATION_LATENCY = Histogram(
    "volcano_controller_job_to_pod_creation_latency_milliseconds",
    "From a Job's creation to that of each of its pods",
    buckets=[50 * 2**power for power in range(12)],
)

_ACCOUNT = ["queue_name", "namespace_name", "model"]
ACCELERATOR_SECONDS = Counter(
    "volcano_usage_accelerator_seconds_total", "Accelerator time that has been billed", _ACCOUNT
)
BORROWED_SECONDS = Counter(
    "volcano_usage_borrowed_seconds_total", "Accelerator time beyond the queue's share", _ACCOUNT
)
LOST_SECONDS = Counter(
    "volcano_usage_lost_seconds_total", "Accelerator time lost to evictions and faults", _ACCOUNT
)
CPU_SECONDS = Counter("volcano_usage_cpu_seconds_total", "CPU time that was requested", _ACCOUNT)
BUDGET_USED = Gauge(
    "volcano_queue_budget_used_ratio",
    "The part of a budget that is used in this period",
    ["queue_name", "period", "model"],
)
ACCOUNTING_ERRORS = Counter("volcano_accounting_errors_total", "Steps of accounting that failed")

LEADER = Gauge("volcano_leader", "1 while this process leads the role", ["role"])
CONFIG_RELOADS = Counter("volcano_config_reloads_total", "Config reloads by result", ["result"])
CACHE_REBUILDS = Counter("volcano_cache_rebuilds_total", "Recounts that disagreed with the cache")
UNREADABLE_OBJECTS = Counter(
    "volcano_unreadable_objects_total", "Objects skipped because they did not parse", ["kind"]
)
OBJECT_FAULTS = Counter(
    "volcano_object_faults_total", "Objects set aside after an error, by stage", ["stage"]
)
WATCH_ERRORS = Counter("volcano_watch_errors_total", "Watches and lists that failed", ["kind"])
WRITES = Counter("volcano_writes_total", "Writes by lane and result", ["lane", "result"])
WRITE_BACKLOG = Gauge("volcano_write_backlog", "Writes queued or in flight", ["lane"])
