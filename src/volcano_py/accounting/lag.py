"""How far billing stays behind the present."""

MIN_LAG_SECONDS = 3
MAX_LAG_SECONDS = 30
_MEMORY_SECONDS = 600


class BillingLag:
    """A second is billed once and for all, so the starts and ends in it must be known by then.

    A busy kubelet or API server tells of them late. So billing waits for a little longer than the
    latest news of the last ten minutes took.
    """

    def __init__(self) -> None:
        self._longest = 0
        self._expiry = 0

    def note(self, happened: int, heard: int) -> None:
        """News that is older than the longest lag comes from an outage, and is passed over."""
        needed = heard - happened + 1
        if self.seconds(heard) <= needed <= MAX_LAG_SECONDS:
            self._longest, self._expiry = needed, heard + _MEMORY_SECONDS

    def seconds(self, now: int) -> int:
        return self._longest if now < self._expiry else MIN_LAG_SECONDS
