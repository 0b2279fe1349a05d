"""The Prometheus series. Names that Volcano also has keep its meaning."""

from prometheus_client import Counter, Gauge, Histogram

_MILLISECONDS = [5 * 2**power for power in range(15)]

SESSION_LATENCY = Histogram(
    "volcano_e2e_scheduling_latency_milliseconds", "Length of a session", buckets=_MILLISECONDS
)
SCHEDULE_ATTEMPTS = Counter("volcano_schedule_attempts_total", "Attempts by result", ["result"])
UNSCHEDULED_GANGS = Gauge("volcano_unschedule_job_count", "Gangs that were refused and still wait")
CONFIG_RELOADS = Counter("volcano_config_reloads_total", "Config reloads by result", ["result"])
CACHE_REBUILDS = Counter("volcano_cache_rebuilds_total", "Recounts that disagreed with the cache")
UNREADABLE_OBJECTS = Counter(
    "volcano_unreadable_objects_total", "Objects skipped because they did not parse", ["kind"]
)
WATCH_ERRORS = Counter("volcano_watch_errors_total", "Watches and lists that failed", ["kind"])
WRITES = Counter("volcano_writes_total", "Writes by lane and result", ["lane", "result"])
WRITE_BACKLOG = Gauge("volcano_write_backlog", "Writes queued or in flight", ["lane"])
