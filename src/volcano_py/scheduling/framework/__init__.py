"""What plugins are built on: the hooks, their arguments, and how their answers combine."""
