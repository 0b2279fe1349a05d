"""PodGroup: pods that start together or not at all."""

from typing import Literal, TypeAlias

from pydantic import Field, TypeAdapter

from volcano_py.api.attempt import Attempts
from volcano_py.api.base import Count, Model, Name, Object, Timestamp, rules, stored
from volcano_py.api.kinds import AGE, Column, Definition, Kind
from volcano_py.api.quantity import ResourceList
from volcano_py.api.selectors import LabelSelector

Phase: TypeAlias = Literal["Pending", "Inqueue", "Running", "Unknown", "Completed"]

MAX_SUBGROUP_POLICIES = 2000
MAX_SUCCEEDED_PODS = 4096
"""So many names of the greatest length still fit in one object."""


class NetworkTopology(Model):
    """Keeps pods inside one HyperNode."""

    model_config = rules(
        (
            "!has(self.highestTierAllowed) || !has(self.highestTierName)"
            " || self.highestTierName == ''",
            "must not specify 'highestTierAllowed' and 'highestTierName' together",
        )
    )

    mode: Literal["hard", "soft"] = stored("hard", description="Whether the limit is binding.")
    highest_tier_allowed: int | None = Field(None, ge=0, description="The limit, as a tier.")
    highest_tier_name: Name = Field("", description="The limit, as a HyperNode's tierName.")


class SubGroupPolicy(Model):
    """Splits the group into smaller gangs."""

    name: Name = ""
    label_selector: LabelSelector | None = Field(None, description="The pods that it covers.")
    match_label_keys: tuple[str, ...] = Field(
        (), description="Pods with equal values for these labels form one subgroup."
    )
    sub_group_size: Count = stored(1, ge=1, description="Pods of a subgroup that start together.")
    min_sub_groups: Count = stored(0, description="Subgroups that the group needs to start.")
    network_topology: NetworkTopology | None = None


class PodGroupSpec(Model):
    min_member: Count = Field(0, description="Pods that must fit before any of them is bound.")
    min_task_member: dict[str, int] = Field(
        default_factory=dict, description="Minimum by role. Ignored if its sum exceeds minMember."
    )
    min_resources: ResourceList = Field(
        default_factory=dict, description="What the queue must have free to admit the group."
    )
    queue: Name = stored("default", description="The queue that pays for the group.")
    priority_class_name: Name = Field("", description="Unset or unknown: the default class.")
    network_topology: NetworkTopology | None = None
    sub_group_policy: tuple[SubGroupPolicy, ...] = Field((), max_length=MAX_SUBGROUP_POLICIES)


class PodGroupCondition(Model):
    type: str = ""
    status: str = ""
    transition_id: str = Field("", alias="transitionID")
    last_transition_time: Timestamp | None = None
    reason: str = ""
    message: str = ""


class SucceededPods(Model):
    """Pods that have succeeded, and count toward the same minimums."""

    role: str = ""
    labels: dict[str, str] = Field(default_factory=dict, description="Those that subgroups go by.")
    names: tuple[str, ...] = ()


SUCCEEDED_PODS = TypeAdapter(tuple[SucceededPods, ...])
"""Reads and writes the annotation `keys.COLLECTED`."""


class PodGroupStatus(Model):
    phase: Phase = "Pending"
    running: Count = 0
    succeeded: Count = 0
    failed: Count = 0
    started_min_member: Count = Field(
        0, description="The minimum that the running group last met. A raised one is no failure."
    )
    succeeded_pods: tuple[SucceededPods, ...] | None = Field(
        None, description="They count toward the group's minimums even after they are deleted."
    )
    expected_start_time: Timestamp | None = Field(
        None, description="When the room reserved for the group should be free, by the estimates."
    )
    expected_start_learned: bool | None = Field(
        None, description="True if that time rests on run times that were learned, not stated."
    )
    learned_run_time: str | None = Field(
        None, description="How long it should run, by earlier work. A stated estimate comes first."
    )
    conditions: tuple[PodGroupCondition, ...] = ()
    attempts: Attempts = None


class PodGroup(Object):
    """Pods that start together or not at all."""

    model_config = rules(
        (
            "!has(oldSelf.status) || !has(oldSelf.status.phase)"
            " || !(oldSelf.status.phase in ['Running', 'Unknown'])"
            # The scheduler keeps the queue of an automatic group, and must be able to put it back.
            " || self.metadata.name.startsWith('podgroup-')"
            " || has(self.spec) && has(oldSelf.spec) && self.spec.queue == oldSelf.spec.queue"
            " || (!has(self.spec) || self.spec.queue in ['', 'default'])"
            " && (!has(oldSelf.spec) || oldSelf.spec.queue in ['', 'default'])",
            "a group that runs cannot move to another queue until it ends",
        )
    )

    spec: PodGroupSpec = Field(default_factory=PodGroupSpec)
    status: PodGroupStatus = Field(default_factory=PodGroupStatus)


POD_GROUP = Kind(
    "scheduling.volcano.sh/v1beta1",
    "PodGroup",
    "podgroups",
    PodGroup,
    high_volume=True,
    definition=Definition(
        short_names=("pg", "podgroup-v1beta1"),
        columns=(
            Column("STATUS", ".status.phase"),
            Column("minMember", ".spec.minMember", "integer"),
            Column("RUNNINGS", ".status.running", "integer"),
            AGE,
            Column("QUEUE", ".spec.queue", wide_only=True),
        ),
        # Clients create and replace the object whole, status included.
        status_subresource=False,
    ),
)
