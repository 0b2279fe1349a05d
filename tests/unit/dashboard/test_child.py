import asyncio
import multiprocessing

import pytest

from volcano_py.dashboard.child import in_child
from volcano_py.errors import UserError


def test_what_a_child_changes_stays_there():
    cache = ["before"]
    assert asyncio.run(in_child(lambda: cache.append("after") or cache, 60)) == ["before", "after"]
    assert cache == ["before"]


def test_a_child_that_never_ends_is_stopped():
    with pytest.raises(UserError, match=r"more than 0\.1 s"):
        asyncio.run(in_child(lambda: any(iter(bool, True)), 0.1))
    assert not multiprocessing.active_children()


def test_a_fault_in_a_child_tells_the_viewer_nothing_of_the_cluster():
    with pytest.raises(UserError, match=r"^it failed; the dashboard's log says why$"):
        asyncio.run(in_child(lambda: {}["theirs/secret"], 60))
