"""Names for discovered HyperNodes, the same on every run."""

import hashlib
import itertools


def unused_name(stem: str, identity: str, taken: set[str]) -> str:
    """End the stem with five characters that follow from `identity`, and add it to `taken`."""
    digests = (hashlib.sha256(f"{identity}/{n}".encode()).hexdigest() for n in itertools.count())
    name = next(name for digest in digests if (name := f"{stem}-{digest[:5]}") not in taken)
    taken.add(name)
    return name
