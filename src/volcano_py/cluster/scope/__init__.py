"""Which nodes and gangs are this scheduler's, when other schedulers run beside it."""
