"""sharding.yaml, in Volcano's format."""

from collections.abc import Collection, Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from volcano_py.api.duration import Duration
from volcano_py.api.nodeshard import AGENT_SHARD, BATCH_SHARD, SCHEDULER_PATTERN
from volcano_py.controllers.settings import Settings, load, read
from volcano_py.controllers.sharding.older_fields import with_policies, without_effect

CONFIG_KEY = "sharding.yaml"
DEFAULT_CONFIG = f"""\
schedulerConfigs:
- name: {AGENT_SHARD}
  policies:
  - name: demand
  - name: node-limit
    arguments: {{minNodes: 1}}
- name: {BATCH_SHARD}
  policies:
  - name: demand
"""


class _Band(Settings):
    least: float = Field(0, ge=0, le=1, alias="minCPUUtil")
    most: float = Field(0, ge=0, le=1, alias="maxCPUUtil")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.least > self.most:
            raise ValueError("minCPUUtil is above maxCPUUtil")
        return self


class _Mark(Settings):
    warmup_label: str = "node.volcano.sh/warmup"
    warmup_label_value: str = "true"


class Limit(Settings):
    min_nodes: int = Field(0, ge=0)
    max_nodes: int = Field(0, ge=0)
    """Zero is no bound."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if 0 < self.max_nodes < self.min_nodes:
            raise ValueError("minNodes is above maxNodes")
        return self


class _Policy(Settings):
    weight: float = Field(1, ge=0, le=1e9)


class AllocationRate(_Policy):
    name: Literal["allocation-rate"]
    arguments: _Band = _Band.model_validate({})


class Warmup(_Policy):
    name: Literal["warmup"]
    arguments: _Mark = _Mark()


class _NodeLimit(_Policy):
    name: Literal["node-limit"]
    arguments: Limit = Limit()


class _Demand(_Policy):
    name: Literal["demand"]


_AnyPolicy = Annotated[AllocationRate | Warmup | _NodeLimit | _Demand, Field(discriminator="name")]
_OTHER_NAME = {"volcano": BATCH_SHARD, BATCH_SHARD: "volcano"}


class Entry(Settings):
    name: str = Field(pattern=SCHEDULER_PATTERN)
    type: str = ""
    policies: tuple[_AnyPolicy, ...] = ()

    @property
    def by_demand(self) -> bool:
        return not self.policies or any(isinstance(policy, _Demand) for policy in self.policies)

    @property
    def limit(self) -> Limit:
        return next((p.arguments for p in self.policies if isinstance(p, _NodeLimit)), Limit())

    @model_validator(mode="before")
    @classmethod
    def _from_older_fields(cls, given: Any) -> Any:
        return with_policies(given)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = [policy.name for policy in self.policies]
        if len(set(names)) < len(names):
            raise ValueError("a policy is listed twice")
        if self.by_demand and not {"demand", "node-limit"}.issuperset(names):
            raise ValueError("the policy demand goes only with node-limit")
        return self


class ShardingConfig(Settings):
    scheduler_configs: tuple[Entry, ...] = Field(min_length=1)
    shard_sync_period: Duration = "60s"
    enable_node_event_trigger: bool = True

    def for_schedulers(self, names: Collection[str]) -> Self:
        """The batch scheduler goes by two names, and an entry under one serves the other too."""
        listed = {entry.name for entry in self.scheduler_configs}

        def renamed(entry: Entry) -> Entry:
            other = _OTHER_NAME.get(entry.name)
            stands_in = other in names and other not in listed and entry.name not in names
            return entry.model_copy(update={"name": other}) if stands_in else entry

        entries = tuple(map(renamed, self.scheduler_configs))
        return self.model_copy(update={"scheduler_configs": entries})

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len({entry.name for entry in self.scheduler_configs}) < len(self.scheduler_configs):
            raise ValueError("two of schedulerConfigs have the same name")
        return self


def parse_config(text: str) -> ShardingConfig:
    return read(ShardingConfig, load(text, CONFIG_KEY))


def notes_on(text: str) -> Iterator[str]:
    """The settings of a valid config that have no effect."""
    given: Any = load(text, CONFIG_KEY)
    for index, entry in enumerate(given.get("schedulerConfigs", ())):
        for key in without_effect(entry):
            why = "an older field counts only if it is not zero and no listed policy overrides it"
            yield f"schedulerConfigs.{index}.{key}: has no effect: {why}"
