"""Judges a run by what the API server showed. It imports nothing but the standard library."""
