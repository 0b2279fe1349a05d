"""Runs CronJobs. `schedule` finds the slots, `plan` decides, and `controller` sends requests."""
