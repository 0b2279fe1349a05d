from volcano_py.cluster.gang import Gang
from volcano_py.scheduling.hooks import Arguments, Plugin, Rank
from volcano_py.scheduling.shares import dominant_share


class DominantResourceFairness(Plugin[Arguments]):
    """The gang that holds the least of the cluster goes first."""

    name = "drf"

    def gang_rank(self, gang: Gang) -> Rank:
        return dominant_share(gang.allocated, self.cluster.nodes.total)
