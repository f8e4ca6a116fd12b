"""Monte Carlo dropout (Gal and Ghahramani 2016), with the same masks for every row and call."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.spatial.distance import pdist, squareform
from torch import Tensor, nn

from rda_core.models.data import TrainingData
from rda_core.models.neural import NeuralBackbone
from rda_core.protocols import Array, State
from rda_core.regression.folds import design_effect
from rda_core.regression.linear import Linear, with_intercept
from rda_core.regression.surface import most_related
from rda_core.threads import single_threaded
from rda_core.training.hooks import TrainingHook
from rda_core.training.network import INPUT_BOUND, Network, evaluate

_MISFIT_ROWS, _MISFIT_FEATURES = 5_000, 100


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
        return units * (is_kept / (1 - dropout.p)).to(units)


class MonteCarloDropout(NeuralBackbone):
    """An effect's uncertainty is its spread over `samples` thinned networks, and their misfit.

    The spread follows the dropout rate and not the error: what all the networks get wrong alike
    is not in it. So `misfit_` adds, for each pair of arms, the error that the residuals show.
    """

    dropout: float = 0.1
    samples: int = 50

    capabilities = replace(NeuralBackbone.capabilities, uncertainty=True)

    def learn(self, data: TrainingData, hooks: Sequence[TrainingHook]) -> None:
        super().learn(data, hooks)
        self.misfit_ = self._misfit(data)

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
        spread = (outcomes[:, :, treated] - outcomes[:, :, control]).var(1, ddof=1)
        return np.asarray(np.sqrt(spread + self.misfit_[treated, control]))

    def export_state(self) -> State:
        return super().export_state() | {"misfit": self.misfit_}

    def import_state(self, state: State) -> None:
        rest = dict(state)
        self.misfit_ = rest.pop("misfit", np.zeros((self.shape.arms,) * 2))
        super().import_state(rest)

    @single_threaded()
    def _misfit(self, data: TrainingData) -> Array:
        """The mean squared error of each contrast, by a regression of each arm's residuals."""
        own_rows = [np.flatnonzero(data.arm == arm) for arm in range(data.shape.arms)]
        own_rows = [rows[:: -(-len(rows) // _MISFIT_ROWS)] for rows in own_rows]
        everyone = data.features[:: -(-len(data.arm) // _MISFIT_ROWS)]
        errors, variances = [], []
        for arm, rows in enumerate(own_rows):
            residuals = data.outcome[rows] - self.predict(data.features[rows])[:, arm]
            columns = most_related(data.features[rows], residuals, _MISFIT_FEATURES)
            own, basis = (
                with_intercept(part[:, columns].clip(-INPUT_BOUND, INPUT_BOUND))
                for part in (data.features[rows], everyone)
            )
            scale, weight = residuals.std() or 1.0, data.weight[rows] + 1e-9
            fit = Linear.learn(own, residuals / scale, False, weight / weight.mean())
            cluster = None if data.cluster is None else data.cluster[rows]
            clustering = design_effect(weight * (residuals - residuals.mean()), cluster)
            errors.append(scale * basis @ fit.coefficients)
            variances.append(
                scale**2 * clustering * np.vdot(basis @ fit.covariance, basis) / len(basis)
            )
        misfit = squareform(pdist(errors, "sqeuclidean")) / len(everyone)
        return np.asarray(misfit + np.add.outer(variances, variances))
