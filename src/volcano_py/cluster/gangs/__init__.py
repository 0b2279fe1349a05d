"""Gangs: the pods that start together, and the objects that define them."""
