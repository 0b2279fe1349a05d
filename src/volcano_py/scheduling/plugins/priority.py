"""The plugin `priority`."""

from volcano_py.plugin import Arguments, Gang, Plugin, Pod, Rank


class Priority(Plugin[Arguments]):
    """Higher priority goes first."""

    name = "priority"

    def gang_rank(self, gang: Gang) -> Rank:
        return -gang.spec.priority

    def pod_rank(self, pod: Pod) -> Rank:
        return -pod.priority
