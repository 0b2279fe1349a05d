"""pytorch, mpi, tensorflow and hcclrank: ranks and addresses in each framework's own terms."""

import json
import shlex
from functools import cached_property

from pydantic import Field

from volcano_py.api.base import Json
from volcano_py.controllers.job.plugins.base import Draft, JobPlugin, Port
from volcano_py.errors import UserError, suggest

_HCCL_RANK = "hccl/rankIndex"


class _MasterAndWorkers(JobPlugin):
    master: str = "master"
    worker: str = "worker"

    def rank(self, pod: Draft) -> int | None:
        if pod.task.name == self.master:
            return pod.index
        return self.replicas(self.master) + pod.index if pod.task.name == self.worker else None


class PyTorch(_MasterAndWorkers):
    needs = ("svc",)

    port: Port = 23456
    wait_master_enabled: bool = False
    wait_master_timeout: int = Field(300, ge=1)
    wait_master_image: str = "busybox:1.36.1"

    def shape(self, pod: Draft) -> None:
        if self.master not in self.job.spec.tasks_by_name:
            return
        address = self.host(self.master, 0)
        values = {
            "MASTER_ADDR": address,
            "MASTER_PORT": str(self.port),
            "WORLD_SIZE": str(sum(map(self.replicas, {self.master, self.worker}))),
        }
        if (rank := self.rank(pod)) is not None:
            values["RANK"] = str(rank)
        pod.set_env(values)
        pod.open_port("pytorchjob-port", self.port)
        if self.wait_master_enabled and pod.task.name == self.worker != self.master:
            pod.spec.setdefault("initContainers", []).append(self._waiter(address))

    def _waiter(self, address: str) -> Json:
        script = (
            f"deadline=$((`date +%s` + {self.wait_master_timeout})); "
            f"until nc -z -w 2 {shlex.quote(address)} {self.port}; do "
            "[ `date +%s` -lt $deadline ] || { echo the master did not answer; exit 1; }; "
            "sleep 1; done"
        )
        command = ["sh", "-c", script]
        return {"name": "wait-for-master", "image": self.wait_master_image, "command": command}


class Mpi(_MasterAndWorkers):
    needs = ("svc", "ssh")

    port: Port = 22

    def check(self) -> None:
        if self.master not in (tasks := self.job.spec.tasks_by_name):
            raise UserError(
                f"--master names no task {self.master!r}; {suggest(self.master, tasks)}"
            )
        self.check_room_in_variable("MPI_HOST", [self.worker], padding=len(","))

    def shape(self, pod: Draft) -> None:
        pod.open_port("mpijob-port", self.port, init=True)
        if pod.task.name == self.master:
            pod.set_env({"MPI_HOST": ",".join(self.hosts(self.worker))}, init=True)


class TensorFlow(JobPlugin):
    needs = ("svc",)

    ps: str = "ps"
    worker: str = "worker"
    chief: str = "chief"
    evaluator: str = "evaluator"
    port: Port = 2222

    @property
    def _roles(self) -> dict[str, str]:
        return {getattr(self, role): role for role in ("ps", "worker", "chief", "evaluator")}

    @cached_property
    def _cluster(self) -> dict[str, list[str]]:
        return {
            role: [f"{host}:{self.port}" for host in hosts]
            for task, role in self._roles.items()
            if (hosts := self.hosts(task))
        }

    def check(self) -> None:
        self.check_room_in_variable("TF_CONFIG", self._roles, padding=len(f'":{self.port}",'))

    def shape(self, pod: Draft) -> None:
        if len(self.job.spec.tasks) == 1 and pod.task.replicas == 1:
            return
        task = {"type": self._roles.get(pod.task.name, pod.task.name), "index": pod.index}
        config = json.dumps({"cluster": self._cluster, "task": task}, separators=(",", ":"))
        pod.set_env({"TF_CONFIG": config})


class HcclRank(_MasterAndWorkers):
    def shape(self, pod: Draft) -> None:
        variables = (v for container in pod.containers() for v in container.get("env", ()))
        given = (str(v.get("value")) for v in variables if v.get("name") == "RANK")
        rank = next((value for value in given if value.isdecimal()), self.rank(pod))
        if rank is not None:
            pod.metadata["annotations"].setdefault(_HCCL_RANK, str(rank))
