"""Parts that the variational backbones share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rda_core.models.data import Shape
from rda_core.training.layers import mlp
from rda_core.training.network import Batch

# Keeps the likelihood bounded where a standardised column can be reproduced exactly.
_LEAST_VARIANCE = 0.01


def draw(gaussians: Tensor) -> Tensor:
    """A reparameterised sample, from means and raw deviations side by side: (rows, 2 * latent)."""
    mean, deviation = _moments(gaussians)
    return mean + deviation * torch.randn_like(mean)


def divergence(gaussians: Tensor) -> Tensor:
    """Each row's Kullback-Leibler divergence from the standard Gaussian prior."""
    mean, deviation = _moments(gaussians)
    return ((mean.square() + deviation.square() - 1) / 2 - deviation.log()).sum(1)


def outcome_surprise(batch: Batch, predictions: Tensor) -> Tensor:
    """The factual outcomes' mean negative log-likelihood, up to a constant."""
    error = batch.mean(batch.errors(predictions))
    return error if batch.is_binary else _gaussian_surprise(error)


class GaussianEncoder(nn.Module):
    """q(z | x), whose mean is the encoding."""

    def __init__(self, features: int, width: int, depth: int, latent: int) -> None:
        super().__init__()
        self.gaussians = mlp(features, width, depth, 2 * latent)

    def forward(self, features: Tensor) -> Tensor:
        return _moments(self.gaussians(features))[0]


class CovariateDecoder(nn.Module):
    """p(x | z): Bernoulli for flags and category indicators, and Gaussian for numbers."""

    is_discrete: Tensor

    def __init__(
        self, shape: Shape, latent: int, width: int, depth: int, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.layers = mlp(latent, width, depth, shape.features, dropout)
        self.register_buffer("is_discrete", torch.tensor(shape.is_discrete), persistent=False)

    def forward(self, latent: Tensor, batch: Batch) -> Tensor:
        """The covariates' mean negative log-likelihood, up to a constant."""
        outputs, share = self.layers(latent), batch.weight / len(latent)
        flags = functional.binary_cross_entropy_with_logits(
            outputs, (batch.features > 0).to(outputs), reduction="none"
        )
        numbers = _gaussian_surprise(share @ (outputs - batch.features).square())
        return torch.where(self.is_discrete, share @ flags, numbers).sum()


def _moments(gaussians: Tensor) -> tuple[Tensor, Tensor]:
    mean, raw = gaussians.chunk(2, -1)
    # Starting narrow lets the signal through before the prior's pull takes hold.
    return mean, functional.softplus(raw - 2) + 1e-4


def _gaussian_surprise(squared_error: Tensor) -> Tensor:
    """The noise variance is set to its maximum-likelihood value, so it needs no parameter."""
    return (squared_error + _LEAST_VARIANCE).log() / 2
