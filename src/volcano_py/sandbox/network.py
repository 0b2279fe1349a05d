"""A network for simulated nodes."""

from collections.abc import Sequence

from volcano_py.api.base import Json
from volcano_py.api.hypernode import exact_manifest
from volcano_py.errors import UserError


def racks_and_spines(nodes: Sequence[str], racks: int, spines: int) -> list[Json]:
    """HyperNodes that divide the nodes evenly, in order, into racks, and those among spines."""
    hypernodes = []
    members, what = nodes, "nodes"
    for tier, (level, count) in enumerate((("rack", racks), ("spine", spines)), 1):
        if count > len(members):
            raise UserError(f"{count} {level}s need at least as many {what}, not {len(members)}")
        names = [f"{level}-{number}" for number in range(count)]
        for number, name in enumerate(names):
            share = members[number * len(members) // count : (number + 1) * len(members) // count]
            hypernodes.append(exact_manifest(name, tier, share, level))
        members, what = names, f"{level}s"
    return hypernodes
