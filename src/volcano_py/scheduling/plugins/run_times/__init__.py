"""The plugin `learned-run-times`: estimates for work that states none."""
