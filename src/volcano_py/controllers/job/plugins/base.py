"""What a job plugin is, and the pod that it works on."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from volcano_py.api import keys
from volcano_py.api.base import Json
from volcano_py.api.job import Job, Task
from volcano_py.api.kinds import Kind
from volcano_py.errors import UserError, suggest, wording

Port: TypeAlias = Annotated[int, Field(ge=1, le=65535)]

_MAX_DATA_BYTES = 1024 * 1024  # Of a ConfigMap or a Secret.
_MAX_VARIABLE_BYTES = 128 * 1024  # No process starts with a longer one.


@dataclass(frozen=True)
class Draft:
    """A pod in the making. With `init`, a change reaches the init containers too."""

    task: Task
    index: int
    metadata: Json
    spec: Json

    def containers(self, *, init: bool = False) -> list[Json]:
        return [*(self.spec.get("initContainers", ()) if init else ()), *self.spec["containers"]]

    def set_env(self, values: Mapping[str, str | Json], *, init: bool = False) -> None:
        """Ours go first, so that the template's own variables can refer to them as $(NAME)."""
        ours = [
            {"name": name, "value" if isinstance(value, str) else "valueFrom": value}
            for name, value in values.items()
        ]
        for container in self.containers(init=init):
            theirs = (v for v in container.get("env", ()) if str(v.get("name")) not in values)
            container["env"] = [*ours, *theirs]

    def add_volume(self, name: str, **source: Json) -> None:
        self.spec.setdefault("volumes", []).append({"name": name, **source})

    def offer_volume(self, name: str, **source: Json) -> None:
        """Add a volume if the template mounts one of this name, and defines none."""
        mounts = (m for each in self.containers(init=True) for m in each.get("volumeMounts", ()))
        defined = any(volume["name"] == name for volume in self.spec.get("volumes", ()))
        if not defined and any(mount.get("name") == name for mount in mounts):
            self.add_volume(name, **source)

    def mount(self, volume: str, path: str, *, init: bool = False, **options: str) -> None:
        for container in self.containers(init=init):
            mount = {"name": volume, "mountPath": path, **options}
            container.setdefault("volumeMounts", []).append(mount)

    def open_port(self, name: str, port: int, *, init: bool = False) -> None:
        for container in self.containers(init=init):
            open_port(container, name, port)


def open_port(container: Json, name: str, port: int) -> None:
    ports = container.setdefault("ports", [])
    if not any(port == p.get("containerPort") or name == p.get("name") for p in ports):
        ports.append({"name": name, "containerPort": port})


class Companion(NamedTuple):
    """An object that a plugin keeps beside the Job's pods."""

    kind: Kind[Any]
    name: str
    content: Callable[[Json], Json]
    """Gives the fields besides metadata, from the stored `data`, which is empty at first."""


class _Parsed(NamedTuple):
    values: dict[str, str]
    unknown: list[str]


class JobPlugin(BaseModel):
    """A subclass's fields are its arguments."""

    model_config = ConfigDict(frozen=True, alias_generator=lambda name: name.replace("_", "-"))
    needs: ClassVar[tuple[str, ...]] = ()

    job: Job

    @classmethod
    def load(cls, job: Job, arguments: Sequence[str]) -> Self:
        try:
            plugin = cls.model_validate({"job": job, **cls._parse(arguments).values})
        except ValidationError as error:
            first = error.errors()[0]
            raise UserError(f"--{first['loc'][0]}={first['input']}: {wording(first)}") from error
        plugin.check()
        return plugin

    @classmethod
    def skipped(cls, arguments: Sequence[str]) -> Iterator[str]:
        """A warning for each argument that the plugin does not know."""
        for flag in cls._parse(arguments).unknown:
            yield f"skipped the unknown argument {flag[:40]!r}; {suggest(flag, cls._flags())}"

    @classmethod
    def _flags(cls) -> dict[str, FieldInfo]:
        return {f"--{f.alias}": f for name, f in cls.model_fields.items() if name != "job"}

    @classmethod
    def _parse(cls, arguments: Sequence[str]) -> _Parsed:
        """Take Go's spellings: --flag=value, -flag=value, --flag value, and a bare switch."""
        fields, parsed = cls._flags(), _Parsed({}, [])
        words = filter(None, arguments)
        for word in words:
            flag, equals, value = word.partition("=")
            field = fields.get(flag) or fields.get(f"-{flag}")
            if field is None:
                parsed.unknown.append(flag)
                continue
            if not equals:
                value = "true" if field.annotation is bool else next(words, "")
                if not value:
                    raise UserError(f"{flag} needs a value")
            parsed.values[str(field.alias)] = value
        return parsed

    def check(self) -> None:
        """Raise UserError if the plugin cannot serve this Job."""

    def check_room_for_hosts(self, copies: int, padding: int) -> None:
        """In a ConfigMap or a Secret, which has `padding` more characters for each host."""
        tasks = self.job.spec.tasks_by_name
        self._check_room(tasks, copies, padding, _MAX_DATA_BYTES, "1 MiB")

    def check_room_in_variable(self, name: str, task_names: Collection[str], padding: int) -> None:
        room = f"{name}, which Linux limits to 128 KiB"
        self._check_room(task_names, 1, padding, _MAX_VARIABLE_BYTES, room)

    def _check_room(
        self, task_names: Collection[str], copies: int, padding: int, most: int, room: str
    ) -> None:
        """Judge the size of a list of hosts without building it, which might never end."""
        counts = {name: count for name in task_names if (count := self.replicas(name))}
        size = sum(
            n * (copies * len(self.host(task, n - 1)) + padding) for task, n in counts.items()
        )
        if size > most:
            raise UserError(
                f"the host names of {sum(counts.values())} pods do not fit in {room}; "
                "use fewer replicas or shorter names"
            )

    def shape(self, pod: Draft) -> None:
        """Change a pod before it is created."""

    def companions(self) -> list[Companion]:
        return []

    def replicas(self, task_name: str) -> int:
        task = self.job.spec.tasks_by_name.get(task_name)
        return task.replicas if task else 0

    def host(self, task_name: str, index: int) -> str:
        """The name under which the Job's headless Service publishes a pod."""
        spec = self.job.spec.tasks_by_name[task_name].template["spec"]
        hostname = spec.get("hostname") or self.job.pod_name(task_name, index)
        return f"{hostname}.{spec.get('subdomain') or self.job.metadata.name}"

    def hosts(self, task_name: str) -> list[str]:
        every = (self.host(task_name, index) for index in range(self.replicas(task_name)))
        return list(dict.fromkeys(every))

    def selector(self) -> dict[str, str]:
        metadata = self.job.metadata
        return {keys.JOB_NAME: metadata.name, keys.JOB_NAMESPACE: metadata.namespace}
