"""Runs a test in a child with caps on CPU time and memory, which a busy machine does not affect."""

import functools
import multiprocessing
import resource
from pathlib import Path

CPU_SECONDS = 10
MIB = 256


def capped(test):
    @functools.wraps(test)
    def in_a_child(*arguments, **options):
        call = functools.partial(test, *arguments, **options)
        exit_code = exit_code_under_caps(call)
        assert exit_code >= 0, f"signal {-exit_code} ended it, as happens after {CPU_SECONDS} s"
        assert exit_code == 0, "see the captured stderr"

    return in_a_child


def exit_code_under_caps(call, cpu_seconds=CPU_SECONDS):
    def limited():
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + (MIB << 20),) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds,) * 2)
        call()

    child = multiprocessing.get_context("fork").Process(target=limited, daemon=True)
    child.start()
    child.join()
    return child.exitcode
