"""A plugin written against the first release. It uses all that was public then. Never edit it."""

import numpy as np
from pydantic import Field

from volcano_py.plugin import (
    Admission,
    Arguments,
    Cause,
    Gang,
    GangOrder,
    Load,
    LoadScore,
    Mask,
    NodeFilter,
    NodeScore,
    Plugin,
    Pod,
    PodOrder,
    Protection,
    Queue,
    QueueOrder,
    Rank,
    Refusal,
    Scores,
    Shape,
    Verdicts,
)

HOOKS = (Admission, GangOrder, LoadScore, NodeFilter, NodeScore, PodOrder, Protection, QueueOrder)


class FrozenArguments(Arguments):
    protect_seconds: int = Field(600, alias="frozen.protectSeconds")


class Frozen(Plugin[FrozenArguments]):
    name = "frozen"
    arguments_model = FrozenArguments

    def open_session(self, now: float) -> None:
        self.now = now

    def queue_rank(self, queue: Queue) -> Rank:
        return queue.name != "first", sum(queue.allocated.values()), -len(queue.capability)

    def gang_rank(self, gang: Gang) -> Rank:
        urgency = int(gang.spec.annotations.get("example.com/urgency", "0"))
        return -gang.spec.priority, -urgency, len(gang.allocated), gang.spec.created

    def pod_rank(self, pod: Pod) -> Rank:
        return pod.labels.get("lead") != "yes", -pod.shape.request.get("cpu", 0)

    def admits(self, gang: Gang) -> Refusal | bool:
        if gang.spec.min_member > 4 or gang.spec.min_resources.get("cpu", 0) > 100_000:
            return Refusal(Cause.QUOTA, f"{gang.key} is too large for {gang.queue.name}")
        return gang.namespace == "trusted"

    def filter_nodes(self, shape: Shape) -> Verdicts:
        marked = ["quarantine" in node.labels for node in self.cluster.nodes.described]
        yield "in quarantine", ~np.array(marked, dtype=bool)

    def score_nodes(self, shape: Shape, eligible: Mask) -> Scores:
        large = [node.allocatable["cpu"] > 64_000 for node in self.cluster.nodes.described]
        return 100.0 * np.array(large) * eligible

    def score_load(self, shape: Shape, load: Load) -> Scores:
        return 10 * load["cpu"] + 10 * load["nvidia.com/gpu"]

    def protects(self, pod: Pod) -> bool:
        young = self.now < pod.created + self.arguments.protect_seconds
        return young and pod.namespace == "team" and pod.name.startswith("guarded")
