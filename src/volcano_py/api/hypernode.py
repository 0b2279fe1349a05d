"""HyperNode: a domain of the network, such as the nodes under one switch."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import Literal

import re2
from pydantic import Field

from volcano_py.api.base import Count, Json, Model, Name, Object, Timestamp, rules
from volcano_py.api.kinds import AGE, Column, Definition, Kind
from volcano_py.api.selectors import LabelSelector

SOURCE_LABEL = "volcano.sh/network-topology-source"
"""Names the discovery source that owns a HyperNode."""

DNS_SUBDOMAIN = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"
_MAX_TIER = 2**31 - 1
"""The API server takes any 64-bit number, but the root needs a tier above the highest."""
_MAX_MEMBERS = 20_000
_MAX_SEARCHES = 256  # Each may have to look at every node.
_MAX_INSTRUCTIONS = 200_000  # A literal character takes one.
_TOO_COMPLEX = f"the patterns compile to more than {_MAX_INSTRUCTIONS:,} RE2 instructions"
_MAX_PROBLEMS = 5
_OPERATORS_TAKING_VALUES = {"In": True, "NotIn": True, "Exists": False, "DoesNotExist": False}


class ExactMatch(Model):
    name: Name = Field(json_schema_extra={"pattern": DNS_SUBDOMAIN})


class RegexMatch(Model):
    pattern: str = Field(min_length=1, description="RE2, searched for anywhere in a node's name.")


class MemberSelector(Model):
    model_config = rules(
        (
            "(has(self.exactMatch) ? 1 : 0) + (has(self.regexMatch) ? 1 : 0)"
            " + (has(self.labelMatch) ? 1 : 0) == 1",
            "must have exactly one of exactMatch, regexMatch and labelMatch",
        )
    )

    exact_match: ExactMatch | None = None
    regex_match: RegexMatch | None = None
    label_match: LabelSelector | None = Field(None, description="An empty one matches no node.")


class Member(Model):
    model_config = rules(
        (
            "self.type == 'Node' || has(self.selector.exactMatch)",
            "a member of type HyperNode must be selected by exactMatch",
        )
    )

    type: Literal["Node", "HyperNode"]
    selector: MemberSelector


class HyperNodeSpec(Model):
    tier: Count = Field(
        le=_MAX_TIER, description="The lower the tier, the closer its nodes are to each other."
    )
    tier_name: Name = Field("", description="A name that workloads can give instead of the tier.")
    members: tuple[Member, ...] = Field(min_length=1, max_length=_MAX_MEMBERS)

    def problems(self) -> list[str]:
        problems = (
            f"members[{index}]: {text}" for index, text in enumerate(self.verdicts()) if text
        )
        return list(islice(problems, _MAX_PROBLEMS))

    def verdicts(self) -> Iterator[str]:
        """For each member, why its selector is not evaluated; empty if it is."""
        searches = instructions = 0
        for member in self.members:
            selector = member.selector
            searches += not selector.exact_match
            if selector.exact_match:
                yield ""
            elif member.type == "HyperNode":
                yield "a member of type HyperNode must be selected by exactMatch"
            elif searches > _MAX_SEARCHES:
                yield f"at most {_MAX_SEARCHES} members may use regexMatch or labelMatch"
            elif not selector.regex_match:
                yield selector_problem(selector.label_match)
            elif instructions > _MAX_INSTRUCTIONS:
                yield _TOO_COMPLEX
            else:
                size, problem = _compiled_size(selector.regex_match.pattern)
                instructions += size
                yield _TOO_COMPLEX if instructions > _MAX_INSTRUCTIONS else problem


class HyperNodeCondition(Model):
    type: str
    status: str
    observed_generation: int = 0
    last_transition_time: Timestamp | None = None
    reason: str = ""
    message: str = ""


class HyperNodeStatus(Model):
    node_count: Count = Field(0, description="The existing nodes below it, at any depth.")
    conditions: tuple[HyperNodeCondition, ...] = ()


class HyperNode(Object):
    """A domain of the network, made of nodes or of HyperNodes of lower tiers."""

    spec: HyperNodeSpec
    status: HyperNodeStatus = Field(default_factory=HyperNodeStatus)


HYPER_NODE = Kind(
    "topology.volcano.sh/v1alpha1",
    "HyperNode",
    "hypernodes",
    HyperNode,
    namespaced=False,
    definition=Definition(
        short_names=("hn",),
        columns=(
            Column("Tier", ".spec.tier", "integer"),
            Column("TierName", ".spec.tierName"),
            Column("NodeCount", ".status.nodeCount", "integer"),
            Column("Ready", '.status.conditions[?(@.type=="Ready")].status'),
            AGE,
        ),
    ),
)


def exact_manifest(
    name: str,
    tier: int,
    members: Iterable[str],
    tier_name: str = "",
    labels: Mapping[str, str] = {},
) -> Json:
    """A HyperNode of the named nodes at tier 1, or of the named HyperNodes above that."""
    type_ = "Node" if tier == 1 else "HyperNode"
    listed = [{"type": type_, "selector": {"exactMatch": {"name": m}}} for m in sorted(members)]
    return {
        "apiVersion": HYPER_NODE.api_version,
        "kind": HYPER_NODE.name,
        "metadata": {"name": name, "labels": dict(labels)},
        "spec": {"tier": tier, "members": listed} | ({"tierName": tier_name} if tier_name else {}),
    }


def selector_problem(selector: LabelSelector | None) -> str:
    for expression in selector.match_expressions if selector else ():
        takes_values = _OPERATORS_TAKING_VALUES.get(expression.operator)
        if takes_values is None:
            known = ", ".join(_OPERATORS_TAKING_VALUES)
            return f"operator {expression.operator!r} is not one of {known}"
        if takes_values != bool(expression.values):
            verb = "needs" if takes_values else "takes no"
            return f"operator {expression.operator} {verb} values"
    return ""


def pattern_options() -> re2.Options:
    """RE2 matches in linear time, so no user's pattern can stall a process."""
    options = re2.Options()
    options.log_errors = False
    return options


@lru_cache(maxsize=4096)
def _compiled_size(pattern: str) -> tuple[int, str]:
    """With the reason, if it does not compile."""
    try:
        return re2.compile(pattern, pattern_options()).programsize, ""
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")[:200]
        size = _MAX_INSTRUCTIONS + 1 if cause.startswith("pattern too large") else 0
        return size, f"the pattern is not valid RE2: {cause}"
