"""The scheduling core run offline: saved cluster states, and job traces on a virtual clock."""
