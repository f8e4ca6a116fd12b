"""The train/runtime discriminator of Wen et al., "Variational Counterfactual Prediction under
Runtime Domain Corruption" (Eq. 19, Algorithm 1)."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from rda_core.protocols import Array, Encoder
from rda_core.table.schema import Reading
from rda_core.training.hooks import TableReader, TrainingHook
from rda_core.training.layers import mlp, unit_spread
from rda_core.training.network import Batch
from rda_core.training.optimiser import Adam
from rda_core.training.parts import run_encoder


class Discriminator:
    """A classifier between two samples that trains itself as it is shown them.

    It is no torch module, so a network that holds one neither optimises nor saves it.
    """

    def __init__(self, width: int = 100, learning_rate: float = 0.02) -> None:
        self.width, self.learning_rate = width, learning_rate
        self._optimiser: Adam | None = None

    def contest(self, real: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
        """Take one step. Return its loss (0.69 when it is fooled) and the generator's loss."""
        samples = torch.cat([real, fake]).flatten(1)
        if self._optimiser is None:
            self._classifier = mlp(samples.shape[1], self.width, 2, 1).to(samples)
            # It learns and forgets quickly: a slow one is outrun, and the players then circle.
            self._optimiser = Adam(
                self._classifier.parameters(),
                self.learning_rate,
                weight_decay=1.0,
                betas=(0.5, 0.9),
            )
        is_real = (torch.arange(len(samples), device=samples.device) < len(real)).to(samples)[
            :, None
        ]
        # Shrinking all encodings must not fool it, and nor must a few huge fakes, so the real
        # sample alone sets the scale.
        samples = unit_spread(samples, samples[: len(real)])
        loss = functional.binary_cross_entropy_with_logits(
            self._classifier(samples.detach()), is_real
        )
        self._optimiser.step(loss)
        swapped = functional.binary_cross_entropy_with_logits(
            self._classifier(samples), 1 - is_real
        )
        return loss.detach(), swapped

    def __reduce__(self) -> tuple[Any, ...]:
        # Only training needs the classifier.
        return Discriminator, (self.width, self.learning_rate)


def divergence_from(discriminator_loss: float) -> float:
    """What a discriminator gains on guessing, which estimates the Jensen-Shannon divergence."""
    return max(0.0, math.log(2) - discriminator_loss)


class SecondStageAdversary(TrainingHook):
    """Makes the encodings of training and runtime rows hard to tell apart.

    It needs nothing of a model but an `Encoder`. Pass it to `fit(hooks=...)`.

    Parameters
    ----------
    runtime_X : table
        Rows as they arrive at runtime, with no treatment and no outcome.
    strength : float
        Its weight against the model's own loss.
    width : int
        The units in each of the discriminator's two hidden layers.

    Attributes
    ----------
    losses_ : list of float
        The discriminator's mean loss for each epoch, which settles near ln 2 = 0.69.

    Examples
    --------
    >>> hook = rda.SecondStageAdversary(runtime_X)
    >>> model = rda.backbone("vegan").fit(X, y, treatment=t, hooks=[hook])
    """

    pads_gaps = True

    def __init__(self, runtime_X: Any, *, strength: float = 0.1, width: int = 100) -> None:
        self.runtime_X, self.strength, self.width = runtime_X, strength, width

    def start(self, model: TableReader, encoder: Encoder, device: torch.device) -> None:
        rows = self.runtime_rows(model)
        if not len(rows):
            raise ValueError("runtime_X has no rows, so there is nothing to align with")
        features = model.schema_.features(model.posterior_.blank(rows))
        self._runtime = torch.from_numpy(features).to(device)
        self._encoder, self._discriminator = encoder, Discriminator(self.width)
        self.losses_: list[float] = []

    def runtime_rows(self, model: TableReader) -> Array:
        given = self.runtime_X
        return given.rows if isinstance(given, Reading) else model.encode(given)

    def penalty(self, batch: Batch) -> Tensor:
        runtime = self._runtime[torch.randint(len(self._runtime), (len(batch.features),))]
        encodings = run_encoder(
            self._encoder, torch.cat([batch.features, runtime.to(batch.features)])
        )
        loss, generator_loss = self._discriminator.contest(*encodings.chunk(2))
        batch.record("discriminator", loss)
        return self.strength * generator_loss

    def epoch_end(self, losses: dict[str, float]) -> None:
        self.losses_.append(losses["discriminator"])

    def shortfall(self) -> float:
        return self.strength * divergence_from(self.losses_[-1])
