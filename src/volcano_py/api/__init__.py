"""Models of our custom resources and of the parts of core kinds that we read."""
