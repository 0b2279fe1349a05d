"""The scheduler's cache: what the cluster holds, and running totals of who uses what.

Start at `cache.py`. It knows no plugin and decides nothing.
"""
