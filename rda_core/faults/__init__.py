"""The ways in which values go wrong."""
