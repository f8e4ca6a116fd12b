"""CEVAE (Louizos et al. 2017): the covariates are noisy proxies of a latent confounder z, which
causes the treatment and the outcome."""

import torch
from torch import Tensor, nn

from rda_core.models.data import Shape
from rda_core.models.neural import NeuralBackbone
from rda_core.training.layers import ArmHeads, mlp
from rda_core.training.network import Batch, Network
from rda_plugins.variational import CovariateDecoder, divergence, draw, outcome_surprise


class Inference(nn.Module):
    """q(z | x, t, y), with q(t | x) and q(y | x, t) to stand in where t and y are unknown."""

    def __init__(self, shape: Shape, width: int, depth: int, latent: int) -> None:
        super().__init__()
        self.treatment = nn.Linear(shape.features, shape.arms)
        self.outcomes = mlp(shape.features, width, depth, shape.arms)
        self.shared = mlp(shape.features + 1, width, depth)
        self.common = nn.Linear(width, 2 * latent)
        self.by_arm = nn.Linear(width, shape.arms * 2 * latent, bias=False)
        # z starts as a function of x alone. Otherwise it takes over part of the treatment's effect.
        nn.init.zeros_(self.by_arm.weight)
        nn.init.zeros_(next(self.shared.parameters())[:, -1])
        self.shape, self.latent = shape, latent

    def gaussians(self, features: Tensor, arm: Tensor, outcome: Tensor) -> Tensor:
        hidden = self.shared(torch.cat([features, outcome[:, None]], 1))
        by_arm: Tensor = self.by_arm(hidden).unflatten(1, (self.shape.arms, -1))
        return by_arm[torch.arange(len(arm)), arm].add(self.common(hidden))

    def forward(self, features: Tensor) -> Tensor:
        """The mean of z over the arms that a row may have had, each with its expected outcome."""
        arms, outcomes = self.shape.arms, self.outcomes(features)
        outcomes = outcomes.sigmoid() if self.shape.is_binary else outcomes
        arm = torch.arange(arms, device=features.device).repeat(len(features))
        gaussians = self.gaussians(features.repeat_interleave(arms, 0), arm, outcomes.flatten())
        means: Tensor = gaussians[:, : self.latent].unflatten(0, (len(features), arms))
        chances: Tensor = self.treatment(features).softmax(1)
        return (chances[:, :, None] * means).sum(1)


class LatentConfounder(Network):
    encoder: Inference

    def __init__(self, model: "CEVAE", shape: Shape, dropout: float = 0.0) -> None:
        sizes = model.width, model.depth
        super().__init__(
            Inference(shape, *sizes, model.latent),
            ArmHeads(model.latent, shape.arms, *sizes, dropout),
        )
        self.covariates = CovariateDecoder(shape, model.latent, *sizes, dropout)
        self.treatment = nn.Linear(model.latent, shape.arms)

    def loss(self, batch: Batch) -> Tensor:
        inference, features = self.encoder, batch.features
        gaussians = inference.gaussians(features, batch.arm, batch.outcome)
        latent = draw(gaussians)
        bound: Tensor = (
            self.covariates(latent, batch)
            + outcome_surprise(batch, self.head(latent))
            + batch.mean(batch.arm_errors(self.treatment(latent)) + divergence(gaussians))
        )
        batch.record("negative ELBO", bound)
        stand_ins = batch.mean(batch.arm_errors(inference.treatment(features)))
        return bound + stand_ins + outcome_surprise(batch, inference.outcomes(features))


class CEVAE(NeuralBackbone):
    latent: int = 20
    width: int = 64
    depth: int = 2
    weight_decay: float = 0.2
    patience: int = 200

    def build(self, shape: Shape) -> Network:
        return LatentConfounder(self, shape)
