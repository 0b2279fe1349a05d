"""Internal. The loops that feed the core and carry out its plans."""
