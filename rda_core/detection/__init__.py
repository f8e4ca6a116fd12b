"""Learning from unlabelled runtime rows which values are false, and how."""

from rda_core.detection.rounds import detect

__all__ = ["detect"]
