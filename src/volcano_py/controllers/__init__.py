"""The controllers role runs every named Controller subclass in this package."""
