import asyncio

from volcano_py.kube.client import ApiError
from volcano_py.kube.writer import Lane, Writer


def run(story):
    async def main():
        writer = Writer()
        task = asyncio.create_task(writer.run())
        async with asyncio.timeout(30):
            await story(writer)
        task.cancel()

    asyncio.run(main())


def writing(log, value, *errors, gate=None):
    errors = list(errors)

    async def write():
        if gate:
            await gate.wait()
        if errors:
            raise ApiError(errors.pop(0), "refused")
        log.append(value)

    return write


def test_only_the_newest_write_follows_the_one_in_flight():
    log = []

    async def story(writer):
        gate = asyncio.Event()
        writer.status.submit("key", writing(log, "first", gate=gate))
        while not writer.status._in_flight:
            await asyncio.sleep(0)
        for value in ("second", "third"):
            writer.status.submit("key", writing(log, value))
        gate.set()
        await writer.status.drained()

    run(story)
    assert log == ["first", "third"]


def test_writes_that_go_ahead_keep_their_own_order():
    log = []

    async def story(writer):
        for key in ("later", "first", "cancelled", "second"):
            writer.binds.submit(key, writing(log, key), ahead=key != "later")
        writer.binds.cancel("cancelled")
        await writer.binds.drained()

    run(story)
    assert log == ["first", "second", "later"]


def test_transient_failures_are_retried_and_others_are_not():
    log = []

    async def story(writer):
        for status in (0, 429, 500, 403, 404, 409):
            writer.status.submit(status, writing(log, status, status))
        await writer.status.drained()

    run(story)
    assert sorted(log) == [0, 429, 500]


def test_events_go_out_although_the_bind_lane_never_empties():
    log = []

    async def story(writer):
        writer.binds.submit("bind", writing(log, "bind", gate=asyncio.Event()))
        for number in range(3):
            writer.events.submit(number, writing(log, number))
        await writer.events.drained()

    run(story)
    assert log == [0, 1, 2]


def test_a_full_lane_drops_its_oldest_write():
    log = []

    async def story(_):
        lane = Lane("short", workers=1, limit=2)
        for number in range(3):
            lane.submit(number, writing(log, number))
        task = asyncio.create_task(lane.run())
        await lane.drained()
        task.cancel()

    run(story)
    assert log == [1, 2]


def test_a_write_that_is_cancelled_in_flight_is_not_tried_again():
    log = []

    async def story(writer):
        gate = asyncio.Event()
        writer.status.submit("key", writing(log, "cancelled", 503, gate=gate))
        while not writer.status._in_flight:
            await asyncio.sleep(0)
        writer.status.cancel("key")
        gate.set()
        await writer.status.drained()

    run(story)
    assert log == []
