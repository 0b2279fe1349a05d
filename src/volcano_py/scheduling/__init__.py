"""The deterministic core: sessions turn the cache into plans, with no I/O.

Start at `Scheduler.session` in `scheduler.py`.
"""
