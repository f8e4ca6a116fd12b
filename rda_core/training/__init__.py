"""The one trainer, its networks and layers, and its hooks."""
