"""`adapt`, and the model that it returns."""
