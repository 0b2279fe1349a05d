"""Dividing a resource fairly."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from volcano_py.api.quantity import PODS


class Claim(NamedTuple):
    weight: float
    floor: float
    ceiling: float


def water_fill(total: float, claims: Sequence[Claim]) -> list[float]:
    """Weighted max-min: each gets level x weight, kept between its floor and its ceiling.

    The level is the highest at which the shares add up to no more than the total. A floor
    outranks a ceiling.
    """
    # The sum of the shares grows piecewise linearly with the level; these are its corners.
    corners = sorted(
        corner
        for weight, floor, ceiling in claims
        if ceiling > floor
        for corner in ((floor / weight, weight), (ceiling / weight, -weight))
    )
    level, slope, left = 0.0, 0.0, total - sum(claim.floor for claim in claims)
    for at, change in corners if left > 0 else ():
        if slope * (at - level) >= left:
            level += left / slope
            break
        left -= slope * (at - level)
        level, slope = at, slope + change
    return [max(floor, min(level * weight, ceiling)) for weight, floor, ceiling in claims]


def dominant_share(used: Mapping[str, int], whole: Mapping[str, float]) -> float:
    """The largest fraction of any resource. Using what there is none of counts as all of it."""
    share = 0.0
    for name, amount in used.items():
        if name != PODS:
            share = max(share, amount / limit if (limit := whole.get(name)) else 1.0)
    return share
