"""Annotation and label keys, and the scheduler names that we answer to."""

BATCH_SCHEDULER_NAMES = ("volcano-py", "volcano")
AGENT_SCHEDULER_NAMES = ("volcano-py-agent", "agent-scheduler")

GROUP_NAME = "scheduling.k8s.io/group-name"
GROUP_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
QUEUE_NAME = "scheduling.volcano.sh/queue-name"
TASK_SPEC = "volcano.sh/task-spec"
TASK_PRIORITY = "volcano.sh/task-priority"
PREEMPTABLE = "volcano.sh/preemptable"
TOPOLOGY_MODE = "volcano.sh/network-topology-mode"
TOPOLOGY_HIGHEST_TIER = "volcano.sh/network-topology-highest-tier"
LAST_CHECKPOINT = "volcano.sh/last-checkpoint-time"
RESTARTABLE = "volcano.sh/restartable"
RUNNING_ESTIMATE = "volcano.sh/running-estimate"
SLA_WAITING_TIME = "sla-waiting-time"

JOB_NAME = "volcano.sh/job-name"
JOB_NAMESPACE = "volcano.sh/job-namespace"
JOB_QUEUE = "volcano.sh/queue-name"
JOB_VERSION = "volcano.sh/job-version"
JOB_RETRY_COUNT = "volcano.sh/job-retry-count"
TASK_INDEX = "volcano.sh/task-index"
PARTITION_ID = "volcano.sh/partition-id"
TEMPLATE_UID = "volcano.sh/template-uid"
NUMA_POLICY = "volcano.sh/numa-topology-policy"
OUT_OF_SYNC = "volcano.sh/controller-out-of-sync"
