"""Carries out plans: prepares claims and volumes, posts Bindings, and evicts."""
