"""Internal. The volcano-py command."""
