"""The lifecycle of a training hook."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch

    from rda_core.models.backbone import Backbone
    from rda_core.protocols import Encoder
    from rda_core.training.network import Batch


class TrainingHook:
    """Override what you need. `start` resets all state, so that one hook can serve many fits."""

    # Whether the encoder learns to read gaps as zeros, so that the fitted model should send them.
    pads_gaps = False

    def start(self, model: Backbone, encoder: Encoder, device: torch.device) -> None:
        """Called before the first step. `model` has its schema and profile."""

    def penalty(self, batch: Batch) -> torch.Tensor | float:
        """Called at each step. The result is added to the loss."""
        return 0.0

    def epoch_end(self, losses: dict[str, float]) -> None:
        """Called after each epoch, with the mean of each recorded loss."""

    def shortfall(self) -> float:
        """Called after `epoch_end`. Early stopping watches the validation loss plus this."""
        return 0.0
