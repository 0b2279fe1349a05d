"""When a gang that was released for not being ready may be placed again.

The back-off is kept in annotations on the PodGroup, so that it outlives this process. It is also
kept here, since a Job that restarts gets a new PodGroup.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from volcano_py.api.base import Metadata, read_time, rfc3339
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.gangs.gangs import Gangs
from volcano_py.cluster.pods.pod import integer

RETRY_AT = "scheduling.volcano.sh/retry-at"
RETRY_COUNT = "scheduling.volcano.sh/retry-count"
RETRY_REASON = "scheduling.volcano.sh/retry-reason"

_FIRST_PAUSE_SECONDS = 60
_MAX_DOUBLINGS = 6
_FORGET_SECONDS = 24 * 3600


class Retry(NamedTuple):
    at: float
    releases: int
    reason: str

    @classmethod
    def read(cls, annotations: Mapping[str, str]) -> "Retry | None":
        if RETRY_AT not in annotations or (at := read_time(annotations[RETRY_AT])) is None:
            return None
        releases = max(integer(annotations.get(RETRY_COUNT), 1), 1)
        return cls(at, releases, annotations.get(RETRY_REASON, f"it has the annotation {RETRY_AT}"))

    @property
    def annotations(self) -> dict[str, str]:
        count = str(self.releases)
        return {RETRY_AT: rfc3339(self.at), RETRY_COUNT: count, RETRY_REASON: self.reason}


class _KnownRetry(NamedTuple):
    retry: Retry
    owner_uid: str
    """A namesake with another owner starts with a clean record."""
    saved_on: str = ""
    """The UID of the PodGroup that has shown it."""


class Retries:
    """The back-off of each released gang, by the gang's key."""

    def __init__(self, gangs: Gangs) -> None:
        self._gangs = gangs
        self._records: dict[str, _KnownRetry] = {}
        gangs.followers[Retries] = self._note
        for gang in gangs:
            self._note(gang)

    def awaited(self, gang: Gang, now: float) -> Retry | None:
        """The gang's retry, while that lies ahead."""
        record = self._records.get(gang.key)
        return record.retry if record and now < record.retry.at else None

    def schedule(self, gang: Gang, why: str, now: float) -> None:
        """The first release costs a minute, and each further one twice the last, up to 64."""
        records = self._records.items()
        self._records = {key: r for key, r in records if now < r.retry.at + _FORGET_SECONDS}
        earlier = self._records[gang.key].retry.releases if gang.key in self._records else 0
        at = int(now) + _FIRST_PAUSE_SECONDS * 2 ** min(earlier, _MAX_DOUBLINGS)
        reason = f"backing off until {rfc3339(at)} after release {earlier + 1}: {why}"
        self._records[gang.key] = _KnownRetry(Retry(at, earlier + 1, reason), _owner_uid(gang))

    def unsaved(self) -> Iterator[tuple[Gang, Retry]]:
        """The retries that their gangs' PodGroups do not show yet."""
        for key, record in self._records.items():
            gang = self._gangs.by_key.get(key)
            if gang and (group := _group_metadata(gang)) and group.uid != record.saved_on:
                yield gang, record.retry

    def _note(self, gang: Gang) -> None:
        if (group := _group_metadata(gang)) is None:
            return
        shown, record = Retry.read(group.annotations), self._records.get(gang.key)
        if record and record.saved_on != group.uid and record.owner_uid == _owner_uid(gang):
            if shown == record.retry:
                self._records[gang.key] = record._replace(saved_on=group.uid)
        elif shown:
            self._records[gang.key] = _KnownRetry(shown, _owner_uid(gang), group.uid)
        elif record:  # A user has removed the annotation, or this is a namesake.
            del self._records[gang.key]


def _group_metadata(gang: Gang) -> Metadata | None:
    return group.object.metadata if (group := gang.definition) else None


def _owner_uid(gang: Gang) -> str:
    """A PodGroup with no controller is its own owner."""
    group = _group_metadata(gang)
    return (group.controller or group).uid if group else ""
