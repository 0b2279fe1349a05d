"""kopf's question for the API server's kinds, during which the operator can be stopped."""

import asyncio
import logging

import kopf
import pytest
from kopf._cogs.clients import api, scanning, watching

from volcano_py.operator.kopf_watches import outlast_api_errors


def group(name, *versions):
    listed = [{"version": version} for version in versions]
    return {"name": name, "versions": listed, "preferredVersion": listed[0]}


def kinds(plural):
    return {"resources": [{"name": plural, "kind": "K", "singularName": "", "namespaced": True}]}


ANSWERS = {
    "/api": {"versions": ["v1"]},
    "/api/v1": kinds("pods"),
    "/apis": {"groups": [group("ours", "v2", "v1"), group("others", "v1")]},
    "/apis/ours/v1": kinds("olds"),
    "/apis/ours/v2": kinds("news"),
    "/apis/others/v1": kinds("others"),
}


@pytest.fixture
def scan(monkeypatch):
    """Starts a scan of an API server that never answers the `stalled` path."""
    monkeypatch.setattr(scanning, "scan_resources", scanning.scan_resources)
    monkeypatch.setattr(watching, "continuous_watch", watching.continuous_watch)
    outlast_api_errors()

    def start(stalled=None):
        async def get(url, **_):
            return await asyncio.Future() if url == stalled else ANSWERS[url]

        monkeypatch.setattr(api, "get", get)
        options = {"settings": kopf.OperatorSettings(), "logger": logging.getLogger()}
        return scanning.scan_resources(groups={"", "ours"}, **options)

    return start


def test_it_finds_each_version_of_the_groups_that_were_asked_for(scan):
    found = {(r.group, r.version, r.plural, r.preferred) for r in asyncio.run(scan())}
    assert found == {
        ("", "v1", "pods", True),
        ("ours", "v1", "olds", False),
        ("ours", "v2", "news", True),
    }


@pytest.mark.parametrize("stalled", ["/api/v1", "/apis", "/apis/ours/v1"])
def test_a_stop_leaves_no_request_behind_to_fail_with_a_traceback(scan, stalled):
    async def tasks_left():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(scan(stalled), 0.01)
        return asyncio.all_tasks() - {asyncio.current_task()}

    assert not asyncio.run(tasks_left())
