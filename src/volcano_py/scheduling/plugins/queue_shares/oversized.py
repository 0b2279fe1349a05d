"""Gangs that are larger than the whole cluster, and so earn their queue no share.

Otherwise one mistyped replica count would keep a share that nobody can use or reclaim.
"""

from volcano_py.api.quantity import Resources, add_to
from volcano_py.cluster.gangs.gang import Gang


class Oversized:
    def __init__(self) -> None:
        self.gangs: dict[Gang, Resources] = {}
        """Each with what its pending pods ask for."""
        self._minimums: dict[Gang, Resources] = {}
        self._capacity: Resources = {}

    def note(self, gang: Gang) -> None:
        """Call when the gang has changed."""
        self._minimums.pop(gang, None)
        self.gangs.pop(gang, None)
        if minimum := _least_request(gang):
            self._minimums[gang] = minimum
            if exceeds(minimum, self._capacity):
                self.gangs[gang] = _pending_request(gang)

    def resize(self, capacity: Resources) -> list[Gang]:
        """Give the gangs that this makes too large, or no longer so."""
        if capacity == self._capacity:
            return []
        self._capacity = dict(capacity)
        return [
            gang
            for gang, minimum in self._minimums.items()
            if exceeds(minimum, capacity) != (gang in self.gangs)
        ]


def exceeds(request: Resources, capacity: Resources) -> bool:
    """A resource that no node lists is left out: it may come from a device driver."""
    return any(0 < capacity.get(name, 0) < amount for name, amount in request.items())


def _least_request(gang: Gang) -> Resources:
    """Of each resource, the least that a gang of several pods must get at once."""
    needed = gang.spec.min_member - gang.started
    if needed < 2:
        return {}
    requests = [pod.shape.request for pod in gang.pending.values()]
    names = {name for request in requests for name in request}
    return {name: sum(sorted(each.get(name, 0) for each in requests)[:needed]) for name in names}


def _pending_request(gang: Gang) -> Resources:
    total: Resources = {}
    for pod in gang.pending.values():
        add_to(total, pod.shape.request)
    return total
