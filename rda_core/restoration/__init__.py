"""The posterior of a clean row, and averaging over it."""
