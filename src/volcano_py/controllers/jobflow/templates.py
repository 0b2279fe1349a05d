"""The JobTemplate controller: lists in a template's status the Jobs that were made from it."""

from volcano_py.api.base import object_key
from volcano_py.api.job import JOB, Job
from volcano_py.api.jobflow import CREATED_BY_TEMPLATE, JOB_TEMPLATE, JobTemplate, JobTemplateStatus
from volcano_py.controllers.base import Controller
from volcano_py.controllers.job.owners import store_status
from volcano_py.kube.context import Context
from volcano_py.kube.watches import Store

_MAX_LISTED = 1000
_GATHER_SECONDS = 0.5


class JobTemplateController(Controller):
    name = "jobtemplate"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._job_names: dict[str, set[str]] = {}
        """By the template's key."""
        self._templates = Store(context.watches, JOB_TEMPLATE, self._on_template)
        Store(context.watches, JOB, self._on_job, lambda job: _template_key(job) is not None)

    def exists(self, key: str) -> bool:
        return key in self._templates

    def _on_template(self, old: JobTemplate | None, new: JobTemplate | None) -> None:
        for template in filter(None, (old, new)):
            self.queue.add(template.metadata.key)

    def _on_job(self, old: Job | None, new: Job | None) -> None:
        before, after = old and _template_key(old), new and _template_key(new)
        if before == after:
            return
        if old and before:
            self._job_names[before].remove(old.metadata.name)
            if not self._job_names[before]:
                del self._job_names[before]
            self.queue.add_after(before, _GATHER_SECONDS)
        if new and after:
            self._job_names.setdefault(after, set()).add(new.metadata.name)
            self.queue.add_after(after, _GATHER_SECONDS)

    async def reconcile(self, key: str) -> None:
        if template := self._templates.get(key):
            names = sorted(self._job_names.get(key, ()))[:_MAX_LISTED]
            status = JobTemplateStatus(job_depends_on_list=tuple(names))
            await store_status(self.context.client, JOB_TEMPLATE, template, template.status, status)


def _template_key(job: Job) -> str | None:
    """The annotation comes first, since the label may be shortened."""
    marks = job.metadata.labels | job.metadata.annotations
    namespace, _, name = marks.get(CREATED_BY_TEMPLATE, "").partition(".")
    return object_key(namespace, name) if name and namespace == job.metadata.namespace else None
