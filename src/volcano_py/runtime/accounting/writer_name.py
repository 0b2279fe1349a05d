"""The name under which a scheduler keeps its records."""

from volcano_py.cluster.cache import Cluster
from volcano_py.kube.context import Context

_MAX_LABEL_LENGTH = 63


def writer_name(context: Context, cluster: Cluster) -> str:
    """An instance with a name and nodes of its own sees only its own pods, so it writes apart."""
    if cluster.ownership.speaks_for_all:
        return "default"
    return min(context.scheduler_names)[:_MAX_LABEL_LENGTH]
