"""The order in which people count names."""

import re


def natural(name: str) -> list[tuple[int, str]]:
    """A sort key by which node-2 comes before node-10."""
    return [(len(p), p) if p.isdecimal() else (0, p) for p in re.split(r"([0-9]+)", name)]
