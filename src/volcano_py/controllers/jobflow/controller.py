"""The JobFlow controller: starts the steps that are due, and records what becomes of them."""

from volcano_py import metrics
from volcano_py.api.job import Job
from volcano_py.api.job_status import FINISHED
from volcano_py.api.jobflow import JOB_FLOW, JOB_TEMPLATE, FlowState, JobFlow, JobTemplate, Step
from volcano_py.controllers.job.observed import Obstacle
from volcano_py.controllers.job.owners import RETRY_SECONDS, JobOwnerController, store_status
from volcano_py.controllers.job.requests import Blocked
from volcano_py.controllers.jobflow.progress import due_steps, next_status
from volcano_py.controllers.jobflow.steps import build_job, step_problems
from volcano_py.kube.context import Context
from volcano_py.kube.watches import Store


class JobFlowController(JobOwnerController[JobFlow]):
    name = "jobflow"
    owner_kind = JOB_FLOW

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        Store(context.watches, JOB_TEMPLATE, self._on_template)

    def _on_template(self, old: JobTemplate | None, new: JobTemplate | None) -> None:
        """A new or mended template may be what a flow waits for."""
        if new and not (old and old.spec == new.spec):
            for key, flow in self.owners.items():
                if flow.status.state.reason and flow.metadata.namespace == new.metadata.namespace:
                    self.queue.add(key)

    async def advance(self, owner: JobFlow, now: float) -> None:
        jobs = self.watched_jobs(owner)
        unfinished = {r.name for r in owner.status.records.values() if r.state not in FINISHED}
        await self.confirm(owner, jobs, unfinished - jobs.keys())

        problem = next(step_problems(owner), None)
        obstacle = Obstacle("InvalidSpec", problem) if problem else None
        for step in [] if problem else due_steps(owner, next_status(owner, jobs, now)):
            try:
                jobs[owner.job_name(step.name)] = await self._start(owner, step)
            except Blocked as blocked:
                reason, message = blocked.obstacle
                obstacle = obstacle or Obstacle(reason, f"step {step.name}: {message}")
                self.queue.add_after(owner.metadata.key, RETRY_SECONDS)

        status = next_status(owner, jobs, now, obstacle)
        await store_status(self.context.client, JOB_FLOW, owner, owner.status, status)
        if status.state.model_dump() != owner.status.state.model_dump():
            self._announce(owner, status.state)
        if status.state.phase == "Succeed" and owner.spec.job_retain_policy == "delete":
            for job in jobs.values():
                await self.delete_job(job)

    async def _start(self, flow: JobFlow, step: Step) -> Job:
        """The template is read afresh, since it may have been applied along with the flow."""
        raw = await self.context.client.find(JOB_TEMPLATE.path(flow.metadata.namespace, step.name))
        if raw is None:
            raise Blocked("TemplateNotFound", f"there is no JobTemplate {step.name}")
        job = await self.create_job(flow, build_job(flow, step, JobTemplate.model_validate(raw)))
        if step.depends_on.probe:
            message = f"step {step.name} started without a look at dependsOn.probe"
            self.context.events.warning(self.involved(flow), "ProbeIgnored", message)
        return job

    def _announce(self, flow: JobFlow, state: FlowState) -> None:
        if state.phase == "Succeed":
            metrics.FLOWS_SUCCEEDED.labels(flow.metadata.namespace).inc()
            self.context.events.normal(self.involved(flow), "Succeed", "all steps have completed")
        if state.phase == "Failed":
            metrics.FLOWS_FAILED.labels(flow.metadata.namespace).inc()
        if state.reason:
            self.context.events.warning(self.involved(flow), state.reason, state.message)
