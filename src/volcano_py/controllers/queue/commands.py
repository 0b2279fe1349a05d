"""Opens and closes Queues as Commands ask. A Command is deleted once its effect is stored."""

from volcano_py.api.command import COMMAND, Command
from volcano_py.api.namespace_queue import NAMESPACE_QUEUE, NamespaceQueue
from volcano_py.api.queue import CLOSED_BY_PARENT, QUEUE, ROOT_QUEUE, QueueObject
from volcano_py.controllers.base import Controller
from volcano_py.controllers.queue.authors import distrust
from volcano_py.controllers.queue.directory import AnyQueue
from volcano_py.controllers.queue.status import closed_by_parent
from volcano_py.errors import UserError
from volcano_py.kube.client import Client
from volcano_py.kube.commands import send_command
from volcano_py.kube.context import Context
from volcano_py.kube.involved import InvolvedObject
from volcano_py.kube.watches import Store

OPEN, CLOSE = "OpenQueue", "CloseQueue"

_ALL = "in order"
"""The only key of the work queue, since Commands must run in the order of their creation."""


async def objection(client: Client, seen: QueueObject, action: str) -> str | None:
    """Say why the Queue cannot take this action."""
    name, parent = seen.metadata.name, seen.spec.parent
    if action not in (OPEN, CLOSE):
        return f"{action!r} is no action for a Queue; use {OPEN} or {CLOSE}"
    if action == CLOSE:
        return "the queue root cannot be closed" if name == ROOT_QUEUE else None
    above = await _find(client, parent) if parent != name else None
    if above and above.status.state != "Open":
        return f"the queue {name} cannot open while its parent {parent} is {above.status.state}"
    return None


async def request_action(client: Client, seen: AnyQueue, action: str) -> None:
    """Ask that a queue be opened or closed, for the command line and the dashboard."""
    if isinstance(seen, NamespaceQueue):
        spec = {"state": "Open" if action == OPEN else "Closed"}
        patch = {"metadata": {"uid": seen.metadata.uid}, "spec": spec}
        await client.patch(NAMESPACE_QUEUE.path_of(seen.metadata.key), patch)
    elif problem := await objection(client, seen, action):
        raise UserError(problem)
    else:
        await send_command(client, QUEUE, seen.metadata, action)


class QueueCommands(Controller):
    name = "queue command"
    workers = 1

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._commands = Store(
            context.watches, COMMAND, lambda *_: self.queue.add(_ALL), _is_for_a_queue
        )
        self._taken: set[str] = set()
        """Deleted, but still in the store. Running one again could undo a later one."""

    async def reconcile(self, key: str) -> None:
        waiting = sorted(self._commands.values(), key=lambda c: int(c.metadata.resource_version))
        self._taken &= {command.metadata.uid for command in waiting}
        for command in waiting:
            metadata = command.metadata
            if metadata.uid not in self._taken:
                await self._carry_out(command)
                await self.context.client.delete(COMMAND.path_of(metadata.key), metadata.uid)
                self._taken.add(metadata.uid)

    async def _carry_out(self, command: Command) -> None:
        assert command.target
        client, events = self.context.client, self.context.events
        itself = InvolvedObject(COMMAND, command.metadata.key, command.metadata.uid)
        if doubt := await distrust(client, command):
            events.warning(itself, "CommandRefused", doubt)
            return
        seen = await _find(client, command.target.name)
        if seen is None or command.target.uid not in ("", seen.metadata.uid):
            events.warning(itself, "CommandRefused", f"the queue {command.target.name} is gone")
            return
        name = seen.metadata.name
        subject = InvolvedObject(QUEUE, name, seen.metadata.uid)
        if problem := await objection(client, seen, command.action):
            events.warning(subject, "CommandRefused", problem)
            return
        version = {"resourceVersion": seen.metadata.resource_version}
        if closed_by_parent(seen):  # From now on it no longer follows its parent.
            unmarked = version | {"annotations": {CLOSED_BY_PARENT: None}}
            stored = await client.patch(QUEUE.path_of(name), {"metadata": unmarked})
            version = {"resourceVersion": stored["metadata"]["resourceVersion"]}
        if (seen.status.state == "Open") != (command.action == OPEN):
            status = {"state": "Open" if command.action == OPEN else "Closing"}
            await client.patch(
                QUEUE.path_of(name, "status"), {"metadata": version, "status": status}
            )
        events.normal(subject, command.action, command.message or command.reason or "as commanded")


async def _find(client: Client, name: str) -> QueueObject | None:
    found = await client.look_up(QUEUE, name)
    return QueueObject.model_validate(found) if found else None


def _is_for_a_queue(command: Command) -> bool:
    target = command.target
    return bool(
        target
        and (target.kind, target.api_version) == (QUEUE.name, QUEUE.api_version)
        and not command.metadata.deletion_timestamp
    )
