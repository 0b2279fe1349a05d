"""Job plugins, which give pods what a framework needs in order to find its peers."""

from itertools import islice

from volcano_py.api.job import Job
from volcano_py.controllers.job.plugins.base import JobPlugin
from volcano_py.controllers.job.plugins.frameworks import HcclRank, Mpi, PyTorch, TensorFlow
from volcano_py.controllers.job.plugins.hosts import Env, Svc
from volcano_py.controllers.job.plugins.ray import Ray
from volcano_py.controllers.job.plugins.ssh import Ssh
from volcano_py.errors import UserError, suggest

_MAX_WARNINGS = 5

# In the order of application. pytorch's init container is there for the next three to equip,
# and hcclrank reads pytorch's RANK.
_PLUGINS: dict[str, type[JobPlugin]] = {
    "pytorch": PyTorch,
    "env": Env,
    "svc": Svc,
    "ssh": Ssh,
    "mpi": Mpi,
    "tensorflow": TensorFlow,
    "ray": Ray,
    "hcclrank": HcclRank,
}


def plugin_names(job: Job) -> list[str]:
    """The known plugins that the Job names, and those that they need."""
    named = job.spec.plugins.keys() & _PLUGINS.keys()
    needed = {need for name in named for need in _PLUGINS[name].needs}
    return [name for name in _PLUGINS if name in named or name in needed]


def load_plugins(job: Job) -> list[JobPlugin]:
    """Raise UserError for an unknown plugin, a bad argument, or a Job that one cannot serve."""
    for name in job.spec.plugins:
        if name not in _PLUGINS:
            raise UserError(f"unable to find job plugin {name!r}; {suggest(name, _PLUGINS)}")
    plugins = []
    for name in plugin_names(job):
        try:
            plugins.append(_PLUGINS[name].load(job, job.spec.plugins.get(name, ())))
        except UserError as error:
            raise UserError(f"plugin {name}: {error}") from error
    return plugins


def skipped_arguments(job: Job) -> list[str]:
    """Warnings about the first few arguments that no plugin knows. Volcano skips them too."""
    warnings = (
        f"plugin {name}: {warning}"
        for name in plugin_names(job)
        for warning in _PLUGINS[name].skipped(job.spec.plugins.get(name, ()))
    )
    return list(islice(warnings, _MAX_WARNINGS))


def plugins_to_remove(job: Job) -> list[JobPlugin]:
    """Arguments do not affect the names of objects, so even a Job with bad ones is cleaned up."""
    return [_PLUGINS[name].model_validate({"job": job}) for name in plugin_names(job)]
