"""ray: the Job's pods form a Ray cluster."""

import shlex

from pydantic import Field

from volcano_py.api import keys
from volcano_py.api.job import MAX_NAME_LENGTH
from volcano_py.api.unwatched import SERVICE
from volcano_py.controllers.job.plugins.base import Companion, Draft, JobPlugin, Port, open_port
from volcano_py.errors import UserError


class Ray(JobPlugin):
    needs = ("svc",)

    head: str = "head"
    head_container: str = Field("head", alias="headContainer")
    worker: str = "worker"
    worker_container: str = Field("worker", alias="workerContainer")
    port: Port = 6379
    dashboard_port: Port = Field(8265, alias="dashboardPort")
    client_port: Port = Field(10001, alias="clientPort")

    @property
    def _ports(self) -> dict[str, int]:
        return {
            "gcs": self.port,
            "dashboard": self.dashboard_port,
            "client-server": self.client_port,
        }

    @property
    def _service(self) -> str:
        return f"{self.job.metadata.name}-head-svc"

    def check(self) -> None:
        if len(self._service) > MAX_NAME_LENGTH:
            raise UserError(f"{self._service} must be no more than {MAX_NAME_LENGTH} characters")
        if len(set(self._ports.values())) < len(self._ports):
            raise UserError("--port, --dashboardPort and --clientPort must differ")

    def shape(self, pod: Draft) -> None:
        if self.head not in self.job.spec.tasks_by_name:
            return
        for container in pod.containers():
            place = pod.task.name, container["name"]
            if place == (self.head, self.head_container):
                container["command"] = _start(
                    "--head",
                    "--dashboard-host=0.0.0.0",
                    f"--port={self.port}",
                    f"--dashboard-port={self.dashboard_port}",
                    f"--ray-client-server-port={self.client_port}",
                )
                for name, port in self._ports.items():
                    open_port(container, name, port)
            elif place == (self.worker, self.worker_container):
                container["command"] = _start(f"--address={self.host(self.head, 0)}:{self.port}")

    def companions(self) -> list[Companion]:
        spec = {
            "selector": self.selector() | {keys.TASK_SPEC: self.head},
            "ports": [{"name": name, "port": port} for name, port in self._ports.items()],
        }
        return [Companion(SERVICE, self._service, lambda _: {"spec": spec})]


def _start(*options: str) -> list[str]:
    return ["sh", "-c", shlex.join(["ray", "start", "--block", *options])]
