"""Why work waits, and what would become of new work: the real core, run on a snapshot."""
