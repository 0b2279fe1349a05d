"""Making room: the one planner behind every action that evicts."""
