"""Cuts a failing history down to the steps that it needs."""


def shrink(steps, fails):
    """Leave out halves, then quarters and so on, until no single step can go."""
    steps, size = list(steps), max(len(steps) // 2, 1)
    while True:
        before = len(steps)
        for start in reversed(range(0, len(steps), size)):
            if fails(shorter := steps[:start] + steps[start + size :]):
                steps = shorter
        if size == 1 and len(steps) == before:
            return steps
        size = max(size // 2, 1)
