import asyncio

from volcano_py.controllers.workqueue import WorkQueue


def test_a_queue_that_stands_by_keeps_only_the_keys_that_still_exist():
    async def story():
        jobs = {"old", "gone", "new"}
        queue = WorkQueue("job", jobs.__contains__)
        for key in ("old", "gone", "new", "old"):
            queue.add(key)
        jobs.remove("gone")
        queue.add("gone")

        reconciled = asyncio.Queue()
        running = asyncio.create_task(queue.run(reconciled.put, workers=1))
        assert [await reconciled.get(), await reconciled.get()] == ["old", "new"]
        queue.add("deleted")  # A leader must see a deletion, to drop what it remembers.
        assert await reconciled.get() == "deleted"
        running.cancel()

    asyncio.run(story())
