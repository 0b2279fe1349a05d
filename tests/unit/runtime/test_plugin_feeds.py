import asyncio
from types import SimpleNamespace

import numpy as np

from volcano_py.plugin import Plugin
from volcano_py.runtime.tasks import plugin_feeds
from volcano_py.testing import Harness

CONFIG = "actions: allocate\ntiers: [plugins: [name: fed]]"


class Fed(Plugin):
    name = "fed"
    starts = 0
    open = False

    async def feed(self, post):
        self.starts += 1
        if self.starts == 1:
            raise ConnectionError("the first try fails")
        post(self._open)
        await asyncio.Future()

    def _open(self):
        self.open = True
        self.answers_changed()

    def filter_nodes(self, shape):
        yield "closed", np.full(len(self.cluster.nodes.described), self.open)


def test_a_feed_outlasts_its_error_wakes_gangs_and_ends_with_its_plugin(monkeypatch):
    for pause in ("_LOOK_SECONDS", "_RESTART_SECONDS"):
        monkeypatch.setattr(plugin_feeds, pause, 0)
    cluster = Harness(CONFIG, plugins=[Fed])
    cluster.add_nodes(1)
    cluster.add_pod("waits", cpu=1)
    assert not cluster.run()

    async def story():
        feeds = plugin_feeds.PluginFeeds(SimpleNamespace(), lambda call: call(cluster.scheduler))
        running = asyncio.create_task(feeds.run())
        while not cluster.run():
            await asyncio.sleep(0)
        cluster.configure("actions: allocate")
        while feeds._running:
            await asyncio.sleep(0)
        running.cancel()

    asyncio.run(asyncio.wait_for(story(), 30))
    assert cluster.bound() == {"waits": "n0"}
