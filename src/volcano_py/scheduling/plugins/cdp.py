"""The plugin `cdp`: cooldown protection."""

import math

from volcano_py.plugin import Arguments, Gang, Plugin, Pod, parse_duration

_KEY = "volcano.sh/cooldown-time"


class Cooldown(Plugin[Arguments]):
    """A pod that has just started is not evicted until its cooldown time has passed."""

    name = "cdp"
    replaceable = True

    def protected_until(self, gang: Gang, pod: Pod) -> float:
        text = pod.labels.get(_KEY) or pod.annotations.get(_KEY) or gang.spec.annotations.get(_KEY)
        try:
            seconds = parse_duration(text or "0s")
        except ValueError:
            return -math.inf  # As in Volcano, a time that cannot be read protects nothing.
        if seconds <= 0:
            return -math.inf
        # A pod that is bound and has yet to start has all of its time ahead of it.
        return math.inf if pod.started is None else pod.started + seconds
