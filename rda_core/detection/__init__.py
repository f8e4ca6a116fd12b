"""Learning from unlabelled runtime rows which values are false, and how."""
