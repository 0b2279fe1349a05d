"""Checks of configs and of a live cluster. Nothing here changes either."""
