"""How lists, watches and retries answer what Kubernetes documents but a sandbox rarely sends."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from volcano_py.api.node import NODE
from volcano_py.controllers.workqueue import WorkQueue
from volcano_py.kube.client import ApiError
from volcano_py.kube.informer import Informer
from volcano_py.kube.writer import Lane


class Script:
    """Gives an informer these answers in turn, and notes what it asks and how long it pauses."""

    def __init__(self, monkeypatch, *answers):
        self.steps, self.nodes = [], set()
        self._answers = list(answers)
        informer = Informer(NODE, self, timeout=30)
        informer.mirror.subscribers.append(self._note)
        monkeypatch.setattr("volcano_py.kube.informer.asyncio.sleep", self._pause)
        monkeypatch.setattr("volcano_py.kube.informer.time", SimpleNamespace(monotonic=lambda: 0))
        with pytest.raises(EOFError):
            asyncio.run(informer.run())

    async def request(self, method, path, params):
        return json.dumps(self._answer(f"list {params.get('continue', '')}".strip()))

    async def stream(self, path, params, seconds):
        yield [json.dumps(e).encode() for e in self._answer(f"watch {params['resourceVersion']}")]

    def _answer(self, step):
        self.steps.append(step)
        if not self._answers:
            raise EOFError
        if isinstance(answer := self._answers.pop(0), ApiError):
            raise answer
        return answer

    async def _pause(self, seconds):
        self.steps.append(seconds)

    def _note(self, change):
        (self.nodes.add if change.object else self.nodes.remove)(change.key)


def page(version, *names, more=""):
    items = [{"metadata": {"name": name, "resourceVersion": "1"}} for name in names]
    return {"metadata": {"resourceVersion": str(version), "continue": more}, "items": items}


def test_an_expired_continue_token_starts_the_list_again_and_leaves_no_ghost(monkeypatch):
    expired = ApiError(410, "the token is too old")
    script = Script(monkeypatch, page(5, "a", "gone", more="t"), expired, page(9, "a", "b"))
    assert script.steps == ["list", "list t", 0.2, "list", "watch 9"]
    assert script.nodes == {"a", "b"}


def test_a_bookmark_moves_the_watch_on_by_a_version_of_any_size(monkeypatch):
    bookmark = {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": str(10**40)}}}
    script = Script(monkeypatch, page(5, "a"), [bookmark])
    assert (script.steps, script.nodes) == (["list", "watch 5", f"watch {10**40}"], {"a"})


def test_a_throttled_watch_waits_as_long_as_it_is_told(monkeypatch):
    script = Script(monkeypatch, page(5), ApiError(429, "not ready", retry_after=7))
    assert script.steps == ["list", "watch 5", 7, "watch 5"]


@pytest.mark.parametrize("events", [[], [{"kind": "Status"}], [[]], [{"type": "", "object": {}}]])
def test_a_watch_that_ends_at_once_or_talks_nonsense_backs_off(monkeypatch, events):
    script = Script(monkeypatch, page(5), events, events)
    assert script.steps == ["list", "watch 5", 0.2, "watch 5", 0.4, "watch 5"]


def first_pause(start):
    async def refused(*_):
        raise ApiError(503, "shutting down", retry_after=7)

    async def main():
        pause = asyncio.Future()
        asyncio.get_running_loop().call_later = lambda seconds, *_: pause.set_result(seconds)
        task = asyncio.create_task(start(refused))
        await pause
        task.cancel()
        return pause.result()

    return asyncio.run(main())


def test_writes_and_controllers_wait_as_long_as_a_server_error_says():
    def lane(write):
        status = Lane("status", workers=1)
        status.submit("key", write)
        return status.run()

    def controller(reconcile):
        queue = WorkQueue("job")
        queue.add("key")
        return queue.run(reconcile, workers=1)

    assert first_pause(lane) == first_pause(controller) == 7
