"""The numpy arrays that describe all nodes at once. An index into one is called a row."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Mask: TypeAlias = NDArray[np.bool_]
Scores: TypeAlias = NDArray[np.float64]
Counts: TypeAlias = NDArray[np.int64]
Rows: TypeAlias = NDArray[np.intp]
"""Some of the rows, ascending."""

RULED_OUT = -np.inf
"""The score of a node that cannot take the pod."""

# Plugins' scores span some hundreds of points. Each of these outweighs them, and those before it.
DESERVED_MODEL_POINTS = 25_000
"""What a node gains if the pod's queue has yet to get its share of that accelerator model."""
DEVICE_ALTERNATIVE_POINTS = 100_000
"""What a node loses for each alternative of a `firstAvailable` that it cannot serve."""
OWN_SHARD_POINTS = 2.0**24
"""What a node of the scheduler's own shard gains, where others may be used too."""
BASE_POINTS = 2.0**28
"""Every score starts here, which rounds off the noise that would decide between equal nodes."""
