"""The lifecycle of a training hook."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

from rda_core.protocols import Array, Encoder
from rda_core.restoration.posterior import Posterior
from rda_core.table.schema import Schema

if TYPE_CHECKING:
    import torch

    from rda_core.training.network import Batch


class TableReader(Protocol):
    """What a hook may ask of the model in training: how it reads a table."""

    schema_: Schema
    posterior_: Posterior

    def encode(self, X: Any) -> Array:
        """The table's coded rows."""


class TrainingHook:
    """A term that is added to any backbone's training loss. Override what you need.

    Attributes
    ----------
    pads_gaps : bool
        Whether the encoder learns to read gaps as zeros, so that the fitted model should send them.

    Examples
    --------
    >>> class SmallEncodings(TrainingHook):
    ...     def start(self, model, encoder, device):
    ...         self.encoder = encoder
    ...
    ...     def penalty(self, batch):
    ...         return 0.01 * self.encoder(batch.features).square().mean()
    >>> model = rda.backbone("tarnet").fit(X, y, treatment=t, hooks=[SmallEncodings()])
    """

    pads_gaps = False

    def start(self, model: Any, encoder: Encoder, device: torch.device) -> None:
        """Called before the first step. Reset all state here, so that one hook serves many fits.

        Parameters
        ----------
        model : Backbone
            It can read tables by now, as `TableReader` describes.
        encoder : Encoder
            The encoder that is being trained.
        device : torch.device
            Where the encoder and the batches are.
        """

    def penalty(self, batch: Batch) -> torch.Tensor | float:
        """Called at each step with that step's rows. The result is added to the loss."""
        return 0.0

    def epoch_end(self, losses: dict[str, float]) -> None:
        """Called after each epoch, with the mean of each recorded loss."""

    def shortfall(self) -> float:
        """Called after `epoch_end`. Early stopping watches the validation loss plus this."""
        return 0.0
