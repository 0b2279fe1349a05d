"""guarantee <= deserved <= capability, as CEL. `Allotment.contradictions` says it in Python."""

from collections.abc import Callable
from typing import Any

from pydantic import ConfigDict

from volcano_py.api.quantity import CPU, MEMORY

# The API server limits a rule's estimated cost, and before 1.34 takes every quantity to be 3 MB
# long. A rule over all of a queue's resources would then allow it no more than a handful.
_CHECKED = (CPU, MEMORY, "nvidia.com/gpu")

_ZERO = "quantity('0')"


def allotment_rules(*cel_and_message: tuple[str, str]) -> ConfigDict:
    """Like `rules`, with those that both kinds of queue share put first."""
    each, checks = f"{list(_CHECKED)}.all", list[Any]()
    faults: dict[str, Callable[[str], str]] = {
        "a guarantee needs a deserved that is at least as large": _undeserved,
        "a deserved amount is above the capability": _unreachable,
    }
    for message, fault in faults.items():
        created = f"oldSelf.hasValue() || {each}(name, !({fault('self')}))"
        # A queue that was stored with the fault can still be edited.
        updated = f"{each}(name, !({fault('self')}) || {fault('oldSelf')})"
        checks.append({"rule": created, "message": message, "optionalOldSelf": True})
        checks.append({"rule": updated, "message": message})
    checks += [{"rule": rule, "message": message} for rule, message in cel_and_message]
    return ConfigDict(json_schema_extra={"x-kubernetes-validations": checks})


def _undeserved(spec: str) -> str:
    floor, deserved = f"{spec}.guarantee.resource", f"{spec}.deserved"
    return (
        f"has({spec}.guarantee) && {_lists(floor)}"
        f" && {_amount(floor)}.isGreaterThan({_lists(deserved)} ? {_amount(deserved)} : {_ZERO})"
    )


def _unreachable(spec: str) -> str:
    deserved, limit = f"{spec}.deserved", f"{spec}.capability"
    return (
        f"{_lists(deserved)} && {_lists(limit)}"
        f" && {_amount(deserved)}.isGreaterThan({_amount(limit)})"
        f" && (!(name in {[CPU, MEMORY]}) || {_amount(limit)}.isGreaterThan({_ZERO}))"
    )


def _lists(field: str) -> str:
    return f"has({field}) && name in {field}"


def _amount(field: str) -> str:
    """`string()` would be shorter, but the length of its result has no bound."""
    value = f"{field}[name]"
    return f"(type({value}) == int ? {_ZERO}.add(int({value})) : quantity({value}))"
