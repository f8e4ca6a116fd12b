"""Dragonnet (Shi, Blei and Veitch 2019): TARNet, whose encoding must also predict the treatment."""

import torch
from torch import Tensor, nn

from rda_core.models.data import Shape
from rda_core.protocols import Encoder, Head
from rda_core.training.network import Batch, Network
from rda_plugins.tarnet import TARNet

_LEAST_PROPENSITY = 0.01


class ThreeHeaded(Network):
    def __init__(
        self, encoder: Encoder, head: Head, propensity: nn.Linear, alpha: float, beta: float
    ) -> None:
        super().__init__(encoder, head)
        self.propensity, self.alpha, self.beta = propensity, alpha, beta
        self.epsilon = nn.Parameter(torch.zeros(propensity.out_features - 1))

    def loss(self, batch: Batch) -> Tensor:
        encodings = self.encoder(batch.features)
        outcomes, logits = self.head(encodings), self.propensity(encodings)
        treatment = batch.mean(batch.arm_errors(logits))
        batch.record("propensity", treatment)
        loss = batch.mean(batch.errors(outcomes)) + self.alpha * treatment
        if not self.beta:
            return loss
        # With two arms this is the paper's epsilon * (t / g - (1 - t) / (1 - g)).
        steps = torch.cat([-self.epsilon.sum(0, keepdim=True), self.epsilon])
        perturbed = outcomes + steps / (logits.softmax(1) + _LEAST_PROPENSITY)
        targeted = batch.mean(batch.errors(perturbed))
        batch.record("targeted", targeted)
        return loss + self.beta * targeted


class Dragonnet(TARNet):
    """`alpha` weighs the propensity loss; `beta` the targeted regularisation, where `targeted`."""

    targeted: bool = True
    alpha: float = 1.0
    beta: float = 1.0

    def build(self, shape: Shape) -> Network:
        beta = self.beta if self.targeted else 0.0
        return ThreeHeaded(*self.parts(shape), nn.Linear(self.width, shape.arms), self.alpha, beta)
