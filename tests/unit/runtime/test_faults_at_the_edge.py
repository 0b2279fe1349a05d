"""One odd object, or an error about one, stops no watch, write lane or controller."""

import asyncio
import json
from unittest.mock import Mock

import pytest
from prometheus_client import REGISTRY

from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.controllers.base import Controller
from volcano_py.errors import UserError
from volcano_py.kube.decoding import MAX_DEPTH, decode
from volcano_py.kube.involved import InvolvedObject
from volcano_py.kube.mirror import Mirror
from volcano_py.kube.writer import Lane


def faults(stage):
    return REGISTRY.get_sample_value("volcano_object_faults_total", {"stage": stage})


def raw_pod(name, version, **status):
    metadata = {"namespace": "ml", "name": name, "uid": name, "resourceVersion": str(version)}
    return {"metadata": metadata, "spec": {"nodeName": "n0"}, "status": status}


def test_a_byte_that_is_not_utf8_spoils_only_its_own_text():
    assert decode(b'{"a": "caf\xe9", "b": "caf\xc3\xa9"}') == {"a": "caf\ufffd", "b": "caf\xe9"}


def test_what_nests_too_deeply_is_cut_and_the_rest_is_kept():
    deep = '{"[\\"{":[' * 5000 + "]}" * 5000
    read = decode(f'{{"before": "]", "deep": {deep}, "after": [1]}}'.encode())
    assert (read["before"], read["after"]) == ("]", [1])
    assert json.dumps(read["deep"]).count(": [") == (MAX_DEPTH - 1) // 2


@pytest.mark.parametrize("body", [b"", b"[" * 5000, b'{"a": "b', b"]" * 5000])
def test_broken_json_is_still_an_error(body):
    with pytest.raises(ValueError, match=r"Expecting|ends too early|Unterminated"):
        decode(body)


@pytest.mark.parametrize("key", ["ml/../secrets/x", "ml/..", "../x", "ml/", "a/b/c"])
def test_a_key_that_would_lead_elsewhere_makes_no_path(key):
    for kind in (POD, NODE):
        with pytest.raises(UserError, match="cannot be the name"):
            kind.path_of(key)


def test_a_name_stays_text_in_a_path():
    assert POD.path_of("ml/a?b#c%2F") == "/api/v1/namespaces/ml/pods/a%3Fb%23c%252F"


def test_an_unreadable_pod_is_passed_on_without_the_fields_at_fault():
    mirror, changes = Mirror(POD, None), []
    mirror.subscribers.append(changes.append)
    conditions = [{}, {"type": "Ready"}, {}]
    mirror.observe_raw(raw_pod("old", 1, startTime="0000-01-01T00:00:00Z", conditions=conditions))
    pod = changes[0].object
    assert (pod.spec.node_name, [c.type for c in pod.status.conditions]) == ("n0", ["Ready"])
    assert "status.startTime" in pod.problem


def test_a_subscriber_that_raises_blinds_no_other_and_is_reported_once(caplog):
    mirror, changes, before = Mirror(POD, None), [], faults("read")
    mirror.subscribers += [lambda change: 1 / 0, changes.append]
    for version in (1, 2):
        mirror.observe_raw(raw_pod("odd", version))
    assert (len(changes), faults("read")) == (2, before + 1)
    (line,) = caplog.messages
    assert "cannot read Pod ml/odd: ZeroDivisionError" in line


def test_a_write_that_raises_is_tried_again_and_holds_up_no_other():
    written, errors, before = [], [KeyError("x")], faults("write")

    async def write(name):
        if errors:
            raise errors.pop()
        written.append(name)

    async def story():
        lane = Lane("status", workers=1)
        lane.submit("odd", lambda: write("odd"))
        lane.submit("sound", lambda: write("sound"))
        running = asyncio.create_task(lane.run())
        await asyncio.wait_for(lane.drained(), 30)
        running.cancel()

    asyncio.run(story())
    assert (written, faults("write")) == (["sound", "odd"], before + 1)


def test_an_object_that_keeps_failing_its_controller_gets_one_event():
    context, tries = Mock(), asyncio.Queue()

    class Failing(Controller):
        name = "failing"

        def subject(self, key):
            return InvolvedObject(POD, key, "uid")

        async def reconcile(self, key):
            tries.put_nowait(key)
            if key == "ml/odd":
                raise KeyError("x")

    async def story():
        controller = Failing(context)
        controller.queue.add("ml/odd")
        controller.queue.add("ml/sound")
        running = asyncio.create_task(controller.run())
        assert [await tries.get() for _ in range(3)] == ["ml/odd", "ml/sound", "ml/odd"]
        running.cancel()

    asyncio.run(story())
    context.events.warning.assert_called_once_with(
        InvolvedObject(POD, "ml/odd", "uid"),
        "SetAside",
        "volcano-py cannot reconcile it: KeyError: 'x'",
    )
