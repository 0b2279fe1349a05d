"""Reaching and logging in to an API server by kubectl's rules. `credentials` puts them together."""
