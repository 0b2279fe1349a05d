"""Dividing a resource fairly."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from volcano_py.api.extended_resources import CLASS_PREFIX
from volcano_py.api.quantity import PODS, is_device_class, is_model


def water_level(total: float, weights: ArrayLike, floors: ArrayLike, ceilings: ArrayLike) -> float:
    """Weighted max-min: each claim gets level x weight, kept between its floor and its ceiling.

    Give the highest level at which the shares add up to no more than the total. A floor
    outranks a ceiling.
    """
    weight, floor = np.asarray(weights, float), np.asarray(floors, float)
    ceiling = np.maximum(np.asarray(ceilings, float), floor)
    if ceiling.sum() <= total:
        return math.inf
    left = total - floor.sum()
    if left <= 0:
        return 0.0
    # The sum of the shares grows piecewise linearly with the level; these are its corners.
    corners = np.concatenate((floor / weight, ceiling / weight))
    order = np.argsort(corners)
    corners, slopes = corners[order], np.cumsum(np.concatenate((weight, -weight))[order])
    poured = np.cumsum(slopes[:-1] * np.diff(corners))
    last = int(np.searchsorted(poured, left))
    if last == len(poured):  # Only by rounding.
        return math.inf
    return float(corners[last] + (left - (poured[last - 1] if last else 0)) / slopes[last])


def available(on_nodes: Mapping[str, int], name: str) -> float:
    """How much there is to divide. Devices that are claimed by class are in no node's total."""
    by_class = is_device_class(name) or name.startswith(CLASS_PREFIX)
    return on_nodes.get(name, math.inf if by_class else 0)


def dominant_share(used: Mapping[str, int], whole: Mapping[str, float]) -> float:
    """The largest fraction of any resource. Using what there is none of counts as all of it.

    A model that `whole` leaves out does not count, since its accelerators are in `used` anyway.
    """
    share = 0.0
    for name, amount in used.items():
        if name != PODS:
            fraction = amount / limit if (limit := whole.get(name)) else float(not is_model(name))
            if fraction > share:
                share = fraction
    return share
