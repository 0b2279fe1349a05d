"""The built-in plugins: every named Plugin subclass in this package is offered."""
