"""An encoder, a head and their objective."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rda_core.protocols import Array, Encoder, Head
from rda_core.training.devices import place, present_device, torch_threads
from rda_core.training.parts import as_module, dtype_of

# In standard deviations. A network extrapolates linearly, so one wild cell would set its answer.
INPUT_BOUND = 5.0
_EVALUATION_ROWS = 4096


@dataclass(frozen=True)
class Batch:
    """Rows for one step. `weight` has mean 1 over the training rows."""

    features: Tensor
    arm: Tensor
    outcome: Tensor
    weight: Tensor
    is_binary: bool = False
    losses: dict[str, Tensor] = field(default_factory=dict)

    def __getitem__(self, rows: Tensor | slice) -> "Batch":
        parts = (self.features, self.arm, self.outcome, self.weight)
        features, arm, outcome, weight = (part[rows] for part in parts)
        return Batch(features, arm, outcome, weight, self.is_binary)

    def to(self, dtype: torch.dtype) -> "Batch":
        features, outcome, weight = (
            p.to(dtype) for p in (self.features, self.outcome, self.weight)
        )
        return replace(self, features=features, outcome=outcome, weight=weight)

    def with_equal_arms(self) -> "Batch":
        """The same rows, reweighted so that every arm has the same total weight."""
        totals = self.arm.cpu().bincount(self.weight.cpu()).to(self.weight)
        weight = self.weight / totals[self.arm]
        return replace(self, weight=weight / weight.mean())

    def factual(self, predictions: Tensor) -> Tensor:
        """From (rows, arms), each row's prediction for the arm that it received."""
        return predictions.gather(1, self.arm[:, None])[:, 0]

    def errors(self, predictions: Tensor) -> Tensor:
        """Each row's squared error, or its cross-entropy where predictions are logits."""
        factual = self.factual(predictions)
        if self.is_binary:
            return functional.binary_cross_entropy_with_logits(
                factual, self.outcome, reduction="none"
            )
        return (factual - self.outcome).square()

    def arm_errors(self, logits: Tensor) -> Tensor:
        """From logits (rows, arms), each row's cross-entropy for the arm that it received."""
        return functional.cross_entropy(logits, self.arm, reduction="none")

    def mean(self, per_row: Tensor) -> Tensor:
        """The mean under the sample weights."""
        return (per_row * self.weight).mean()

    def record(self, name: str, loss: Tensor) -> None:
        """Report a loss. The fitted model's `history_` has its mean for each epoch."""
        self.losses[name] = loss.detach()


class Network(nn.Module):
    """An encoder, a head, and the objective that trains them.

    Override `penalty` to add a term to the factual loss, or `loss` to replace it.

    Parameters
    ----------
    encoder : Encoder
        From features (rows, width) to encodings (rows, latent). It is kept as `self.encoder`.
    head : Head
        From encodings to a prediction for each arm (rows, arms). It is kept as `self.head`.

    Examples
    --------
    >>> class Sparse(Network):
    ...     def penalty(self, batch, encodings):
    ...         return 0.01 * encodings.abs().mean()
    >>> network = Sparse(mlp(25, 64, 2), ArmHeads(64, 2, 32, 1))
    """

    def __init__(self, encoder: Encoder, head: Head) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self.encoder(features))

    def loss(self, batch: Batch) -> Tensor:
        """What each step descends: the factual loss of the rows in `batch`, plus `penalty`."""
        encodings = self.encoder(batch.features)
        return batch.mean(batch.errors(self.head(encodings))) + self.penalty(batch, encodings)

    def penalty(self, batch: Batch, encodings: Tensor) -> Tensor | float:
        """A further term of the loss, from the step's rows and their encodings."""
        return 0.0

    def validation_loss(self, batch: Batch) -> Tensor:
        """What early stopping watches."""
        return batch.mean(batch.errors(self(batch.features)))

    def shortfall(self, losses: dict[str, float]) -> float:
        """What early stopping adds to the validation loss, given an epoch's recorded losses."""
        return 0.0


class Regression(Network):
    """Fits all its outputs to `outcome`, of shape (rows, outputs), with no regard to arms."""

    def loss(self, batch: Batch) -> Tensor:
        return (self(batch.features) - batch.outcome).square().mean()  # type: ignore[no-any-return]

    validation_loss = loss


def evaluate(module: Any, features: Array, device: str) -> Array:
    """Run a module in evaluation mode, a bounded number of rows at a time."""
    module, target = as_module(module), present_device(device)
    if module.training:
        module.eval()
    place(module, target)
    inputs = torch.from_numpy(np.ascontiguousarray(features, dtype=np.float32)).to(dtype_of(module))
    with torch.no_grad(), torch_threads(is_small=len(inputs) < 20_000):
        parts = [module(chunk.to(target)).cpu() for chunk in inputs.split(_EVALUATION_ROWS)]
    return torch.cat(parts).numpy()


def bound_inputs(network: Network) -> None:
    """From now on the encoder, and each copy of it, clips its features at `INPUT_BOUND`."""
    if isinstance(network.encoder, torch.jit.ScriptModule):
        # TorchScript takes no hooks.
        network.encoder = nn.Sequential(network.encoder)
    encoder = network.encoder = as_module(network.encoder)
    encoder.register_forward_pre_hook(_clipped)


def _clipped(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0].clamp(-INPUT_BOUND, INPUT_BOUND)


def export_weights(module: Any) -> dict[str, Array]:
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}


def import_weights(module: Any, weights: dict[str, Array]) -> None:
    module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
