"""The volcano-py command."""
