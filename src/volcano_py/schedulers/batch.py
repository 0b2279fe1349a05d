"""The batch role: gangs and queues, with every attendant."""

from volcano_py.catalogue import subclasses
from volcano_py.cluster.cache import Cluster
from volcano_py.kube.context import Context
from volcano_py.schedulers.attendant import Attendant
from volcano_py.schedulers.config_file import ConfigFile
from volcano_py.schedulers.loop import Loop
from volcano_py.scheduling.scheduler import Scheduler


def batch_loop(context: Context, config: ConfigFile) -> Loop:
    attendants = subclasses("volcano_py.schedulers", Attendant, "name")
    cluster = Cluster(context.scheduler_names, context.feature_gates)
    return Loop(context, config, Scheduler(cluster, config.config), attendants)
