"""NodeShard: the nodes of one replica of a scheduler."""

from pydantic import Field

from volcano_py.api.base import Model, Object, Timestamp
from volcano_py.api.kinds import AGE, Column, Definition, Kind
from volcano_py.api.quantity import ResourceList

BATCH_SHARD = "volcano-py"
AGENT_SHARD = "agent-scheduler"
SCHEDULER_PATTERN = r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"


class NodeShardSpec(Model):
    nodes_desired: tuple[str, ...] = Field(description="The nodes that the replica should have.")
    nodes_kept: tuple[str, ...] = Field((), description="Those that no other shard can draw away.")


class NodeShardStatus(Model):
    nodes_in_use: tuple[str, ...] = Field((), description="It may be placing pods on these.")
    nodes_to_add: tuple[str, ...] = Field((), description="Desired, but not yet in use.")
    nodes_to_remove: tuple[str, ...] = Field((), description="In use, but no longer desired.")
    queues_in_use: tuple[str, ...] = Field((), description="It alone serves these queues.")
    nodes_wanted: tuple[str, ...] = Field((), description="Where its waiting pods could start.")
    waiting: ResourceList = Field({}, description="What the pods that lack nodes ask for.")
    waiting_since: Timestamp | None = Field(None, description="When the oldest of them came.")
    last_update_time: Timestamp | None = None


class NodeShard(Object):
    """The nodes of one replica of a scheduler. The replica writes the status."""

    spec: NodeShardSpec
    status: NodeShardStatus = Field(default_factory=NodeShardStatus)


NODE_SHARD = Kind(
    "shard.volcano.sh/v1alpha1",
    "NodeShard",
    "nodeshards",
    NodeShard,
    namespaced=False,
    definition=Definition(
        short_names=("nsh",), columns=(Column("Waiting", ".status.waiting.pods"), AGE)
    ),
)


def shard_name(scheduler: str, replica: int) -> str:
    return f"{scheduler}.{replica}" if replica else scheduler


def scheduler_of(shard: str) -> str:
    return shard.partition(".")[0]
