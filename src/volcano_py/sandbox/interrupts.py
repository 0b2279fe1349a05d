"""Lets a command that holds a sandbox clean up, however it is asked to end."""

import signal


def interrupt_on_termination() -> None:
    """Make SIGTERM and a closed terminal raise KeyboardInterrupt, as Ctrl-C does."""
    for number in (signal.SIGINT, signal.SIGTERM):  # A script's background job ignores SIGINT.
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Not under nohup.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
