"""What one soak differs in from another."""

from typing import NamedTuple

from tests.soak.release import Release


class Options(NamedTuple):
    seed: int = 1
    lease_seconds: int = 21
    sharded: bool = False
    """Hard mode, with the role sharding."""
    all_active: bool = False
    """The batch replicas elect no leader. It needs `sharded`."""
    small: bool = False
    """One API server, and a standby only for the batch scheduler."""
    bug: str | None = None
    release: Release | None = None
    """What runs until the fault `upgrade`."""
