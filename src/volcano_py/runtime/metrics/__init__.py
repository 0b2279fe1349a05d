"""The scheduler's Prometheus metrics, read off the cache and the sessions."""
