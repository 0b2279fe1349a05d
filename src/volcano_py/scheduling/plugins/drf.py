"""The plugin `drf`."""

from volcano_py.plugin import Arguments, Gang, Plugin, Rank, dominant_share


class DominantResourceFairness(Plugin[Arguments]):
    """The gang that holds the least of the cluster goes first."""

    name = "drf"

    def gang_rank(self, gang: Gang) -> Rank:
        return dominant_share(gang.allocated, self.cluster.nodes.total)
