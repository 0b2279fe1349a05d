"""Whether a gang's queue has admitted it, and whether quota is set aside for it.

Admission lets a gang's controller create the pods, and sets the gang's minResources aside so that
the queue admits no more than it can run. This class is the only writer of that state.
"""

from dataclasses import dataclass
from enum import Enum, auto

from volcano_py.api.quantity import Resources


class Lapse(Enum):
    """Why an admitted gang has no quota set aside, so that others may use it."""

    IDLE = auto()
    """It has placed no pod for too long, or never can."""
    GATED = auto()
    """Scheduling gates hold its pods back."""
    BEHIND_FIFO = auto()
    """It waits behind another gang of a fifo queue."""
    NOT_OURS = auto()
    """Another scheduler decides about it."""


@dataclass(slots=True)
class AdmissionState:
    admitted: bool = False
    lapse: Lapse | None = None
    """It ends when the gang places a pod, or loses its admission."""
    granted: Resources | None = None
    """The minResources that it was admitted for. Raising them later sets no more aside."""
    idle_since: float | None = None
    """Since when it has been admitted with no pod placed."""

    @property
    def sets_quota_aside(self) -> bool:
        return self.admitted and self.lapse is None

    def admit(self) -> None:
        self.admitted = True

    def revoke(self) -> None:
        self.admitted = False

    def start_over(self, *, keep_grant: bool) -> None:
        """Forget the admission of a gang whose PodGroup was replaced or deleted."""
        self.admitted, self.idle_since, self.lapse = False, None, None
        if not keep_grant:
            self.granted = None

    def take_over(self, *, admitted: bool, ours: bool) -> None:
        """Go by what another scheduler has written in the gang's PodGroup."""
        self.admitted, self.idle_since = admitted, None
        self.lapse = None if ours else Lapse.NOT_OURS

    def restart_idle_time(self, now: float) -> None:
        if self.idle_since is not None:
            self.idle_since = now

    def release_quota(self, why: Lapse) -> None:
        self.lapse = why

    def update(self, minimum: Resources, now: float, *, running: bool, gated: bool) -> None:
        """Call after any change to the gang."""
        if not self.admitted:
            self.granted = None
        elif self.granted is None:
            self.granted = minimum
        if running or not self.admitted:
            self.idle_since, self.lapse = None, None
        elif self.idle_since is None:
            self.idle_since = now
        if self.admitted and gated:
            self.lapse = Lapse.GATED
