"""VEGAN (Wen et al. 2023): a variational encoder, which an adversary holds to one Gaussian prior
in every arm. Alone this is VEGAN-I; with `SecondStageAdversary` it is the full model."""

import torch
from torch import Tensor

from rda_core.models.data import Shape
from rda_core.models.neural import NeuralBackbone
from rda_core.protocols import Encoder, Head
from rda_core.training.adversary import Discriminator, divergence_from
from rda_core.training.layers import ArmHeads
from rda_core.training.network import Batch, Network
from rda_plugins.variational import GaussianEncoder, draw


class SamplingEncoder(GaussianEncoder):
    """In training, the heads and both discriminators see a sample of z."""

    def forward(self, features: Tensor) -> Tensor:
        return draw(self.gaussians(features)) if self.training else super().forward(features)


class PriorMatching(Network):
    def __init__(self, encoder: Encoder, head: Head, strength: float) -> None:
        super().__init__(encoder, head)
        self.discriminator, self.strength = Discriminator(), strength

    def penalty(self, batch: Batch, encodings: Tensor) -> Tensor:
        # Drawing rows by weight shows the discriminator the arms in equal numbers.
        shown = encodings[torch.multinomial(batch.weight + 1e-9, len(encodings), replacement=True)]
        loss, generator_loss = self.discriminator.contest(torch.randn_like(shown), shown)
        batch.record("prior discriminator", loss)
        return self.strength * generator_loss

    def shortfall(self, losses: dict[str, float]) -> float:
        return self.strength * divergence_from(losses["prior discriminator"])


class VEGAN(NeuralBackbone):
    """`strength` weighs the first-stage adversary against the factual loss.

    The default is Algorithm 1's. Early stopping waits for the adversary too.
    """

    latent: int = 20
    width: int = 100
    depth: int = 3
    head_width: int = 200
    head_depth: int = 2
    strength: float = 2.0
    learning_rate: float = 3e-3

    balances_arms = True

    def build(self, shape: Shape) -> Network:
        return PriorMatching(
            SamplingEncoder(shape.features, self.width, self.depth, self.latent),
            ArmHeads(self.latent, shape.arms, self.head_width, self.head_depth),
            # A squared error is twice a Gaussian log-likelihood, where a cross-entropy is one.
            self.strength / (2 if shape.is_binary else 1),
        )
