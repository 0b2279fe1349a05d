from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod
from volcano_py.scheduling.framework.hooks import Arguments, Plugin, Rank


class Priority(Plugin[Arguments]):
    """Higher priority goes first."""

    name = "priority"

    def gang_rank(self, gang: Gang) -> Rank:
        return -gang.spec.priority

    def pod_rank(self, pod: Pod) -> Rank:
        return -pod.member.priority if pod.member else 0
