"""Monte Carlo dropout (Gal and Ghahramani 2016), with the same masks for every row and call."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rda_core.models.neural import NeuralBackbone
from rda_core.protocols import Array
from rda_core.training.network import Network, evaluate


class ThinnedNetworks(nn.Module):
    """A network's outputs under each of `count` fixed dropout masks: (rows, count, arms)."""

    def __init__(self, network: Network, count: int) -> None:
        super().__init__()
        self.network, self.count = copy.deepcopy(network), count
        self.generator = torch.Generator()
        for module in self.network.modules():
            if isinstance(module, nn.Dropout):
                module.register_forward_hook(self._thin)

    def forward(self, features: Tensor) -> Tensor:
        self.generator.manual_seed(0)
        return torch.stack([self.network(features) for _ in range(self.count)], 1)

    def _thin(self, dropout: nn.Dropout, _: Any, units: Tensor) -> Tensor:
        one_row = (*units.shape[:-2], 1, units.shape[-1])
        is_kept = torch.rand(one_row, generator=self.generator) >= dropout.p
        return units * (is_kept / (1 - dropout.p)).to(units.device)


class MonteCarloDropout(NeuralBackbone):
    """An effect's uncertainty is its spread over `samples` thinned networks."""

    dropout: float = 0.1
    samples: int = 50

    capabilities = replace(NeuralBackbone.capabilities, uncertainty=True)

    def check_parameters(self) -> None:
        super().check_parameters()
        if not 0 < self.dropout < 1 or self.samples < 2:
            raise ValueError(
                "expected a dropout between 0 and 1 and at least 2 samples, "
                f"got {self.dropout} and {self.samples}"
            )

    def predict_sd(self, features: Array, treated: int, control: int) -> Array:
        thinned = ThinnedNetworks(self.network_, self.samples)
        outcomes = self.from_head(evaluate(thinned, features, self.device))
        return np.asarray((outcomes[:, :, treated] - outcomes[:, :, control]).std(1, ddof=1))
