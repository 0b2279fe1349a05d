from volcano_py.cluster.gangs.gang import Gang
from volcano_py.scheduling.framework.hooks import Arguments, Plugin, Rank
from volcano_py.scheduling.framework.shares import dominant_share


class DominantResourceFairness(Plugin[Arguments]):
    """The gang that holds the least of the cluster goes first."""

    name = "drf"

    def gang_rank(self, gang: Gang) -> Rank:
        return dominant_share(gang.allocated, self.cluster.nodes.total)
