import subprocess
import sys

import pytest

# In a process of its own, since the set-up of logging is global.
SCRIPT = """
import asyncio, socket, sys, uvloop
from volcano_py.operator.logs import configure_logs

async def main():
    loop = asyncio.get_running_loop()
    ours, _theirs = socket.socketpair()
    transport, _ = await loop.create_connection(asyncio.Protocol, sock=ours)
    transport.abort()
    await asyncio.sleep(0.01)
    try:
        transport.write(b"late")
    except RuntimeError as closed:
        for error in (closed, ValueError("another fault")):
            context = {"message": "Fatal error on SSL protocol", "exception": error}
            loop.call_exception_handler(context)

configure_logs("text", sys.argv[1])
uvloop.run(main())
"""


@pytest.mark.parametrize(("level", "shown"), [("info", False), ("debug", True)])
def test_a_tls_write_to_a_closed_connection_is_logged_only_for_debugging(level, shown):
    command = [sys.executable, "-c", SCRIPT, level]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "ValueError: another fault" in log
    assert ("the handler is closed" in log) == shown
