"""Pods as the scheduler sees them: their state, and what they ask of nodes and of other pods."""
