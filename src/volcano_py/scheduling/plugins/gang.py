"""The plugin `gang`."""

from volcano_py.plugin import Arguments, Gang, Plugin, Rank


class GangFirst(Plugin[Arguments]):
    """Gangs that have not started go before surplus pods. Minimums hold without this plugin."""

    name = "gang"

    def gang_rank(self, gang: Gang) -> Rank:
        return gang.started > 0 and gang.ready

    def starving(self, gang: Gang) -> bool:
        """A declared gang preempts only up to its minimum. Each replica is work of its own."""
        return gang.spec.automatic or not (gang.started and gang.ready)
