"""The agent role: single pods, as they arrive."""

from collections.abc import Collection

from volcano_py.cluster.agent_cache import AgentCluster
from volcano_py.kube.context import Context
from volcano_py.runtime.config_file import ConfigFile
from volcano_py.runtime.loop import Loop
from volcano_py.scheduling.agent import AgentScheduler


def agent_loop(context: Context, config: ConfigFile, namespaces: Collection[str] = ()) -> Loop:
    cluster = AgentCluster(context.scheduler_names, namespaces)
    return Loop(context, config, AgentScheduler(cluster, config.config))
