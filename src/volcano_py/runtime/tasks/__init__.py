"""Background tasks, which do the I/O that plugins may not do themselves."""
