"""Internal. Making room: the one planner behind every action that evicts, and reservations."""
