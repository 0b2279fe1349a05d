"""Internal. The deterministic core: sessions turn the cache into plans, with no I/O."""
