"""Waiting for a cluster to reach a state, or to stay in one."""

import inspect
import time

from volcano_py.kube.client import ApiError

_ANY_TRUE_VALUE = object()


def eventually(observe, equals=_ANY_TRUE_VALUE, *, seconds=60):
    """Wait until `observe()` is true, or equals `equals`, and give its value.

    A failed assertion, a missing key and a missing object all mean "not yet".
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    pause = 0.02
    while True:
        try:
            seen = observe()
            if _holds(seen, equals):
                return seen
        except (AssertionError, LookupError, ApiError) as error:
            seen = error
        if time.monotonic() > deadline:
            raise AssertionError(f"after {seconds} s, {_mismatch(observe, seen, equals)}")
        time.sleep(pause)
        pause = min(1.3 * pause, 0.25)


def consistently(observe, equals=_ANY_TRUE_VALUE, *, seconds=1):
    """Check that `observe()` stays true, or stays equal to `equals`."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while True:
        last_look = time.monotonic() > deadline
        if not _holds(seen := observe(), equals):
            raise AssertionError(f"it did not last: {_mismatch(observe, seen, equals)}")
        if last_look:
            return seen
        time.sleep(0.1)


def _holds(seen, equals):
    return bool(seen) if equals is _ANY_TRUE_VALUE else seen == equals


def _mismatch(observe, seen, equals):
    try:
        source = inspect.getsource(observe).strip()
    except (OSError, TypeError):
        source = repr(observe)
    wanted = "" if equals is _ANY_TRUE_VALUE else f", not {equals!r}"
    return f"saw {seen!r}{wanted}, from:\n{source}"
