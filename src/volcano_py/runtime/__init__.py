"""The live scheduler: feeds the core from watches, and carries out its plans.

Start at `loop.py`.
"""
