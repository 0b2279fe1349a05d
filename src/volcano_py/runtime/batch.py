"""The batch role: gangs and queues, with every background task."""

from volcano_py.catalogue import subclasses
from volcano_py.cluster.cache import Cluster
from volcano_py.kube.context import Context
from volcano_py.runtime.config_file import ConfigFile
from volcano_py.runtime.loop import Loop
from volcano_py.runtime.tasks.base import BackgroundTask
from volcano_py.scheduling.scheduler import Scheduler


def batch_loop(context: Context, config: ConfigFile) -> Loop:
    background_tasks = subclasses("volcano_py.runtime", BackgroundTask, "name")
    cluster = Cluster(context.scheduler_names, context.feature_gates)
    return Loop(context, config, Scheduler(cluster, config.config), background_tasks)
