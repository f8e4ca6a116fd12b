"""SITE (Yao et al. 2018): TARNet, which on each batch's hardest rows keeps local similarity and
balances the arms."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rda_core.models.data import Shape
from rda_core.training.layers import unit_spread
from rda_core.training.network import Batch, Network
from rda_plugins.tarnet import TARNet

# Among the hard rows (i, j, k, l, m, n): the pairs kl, mn, km, im and jk.
_PAIRS = [2, 4, 2, 0, 1], [3, 5, 4, 4, 2]


def hard_rows(propensity: Tensor, treated: Tensor, control: Tensor) -> Tensor:
    """The paper's rows (i, j, k, l, m, n), from the row numbers of each arm.

    Treated i and control j lie nearest a propensity of one half. Control k lies farthest from i,
    and treated m from j. Rows l and n are their nearest neighbours in the same arm.
    """

    def by_distance(rows: Tensor, point: Tensor | float) -> Tensor:
        return rows[(propensity[rows] - point).abs().argsort()]

    i, j = by_distance(treated, 0.5)[0], by_distance(control, 0.5)[0]
    k, m = by_distance(control, propensity[i])[-1], by_distance(treated, propensity[j])[-1]
    near_k, near_m = by_distance(control, propensity[k])[1], by_distance(treated, propensity[m])[1]
    return torch.stack([i, j, k, near_k, m, near_m])


def similarity(first: Tensor, second: Tensor) -> Tensor:
    """How alike two rows are, from their propensities."""
    return 0.75 * ((first + second) / 2 - 0.5).abs() - (first - second).abs() / 2 + 0.5


class PositionMetric(nn.Module):
    """The position-dependent deep metric: similarity from a pair's difference and its midpoint."""

    def __init__(self, latent: int, width: int = 32) -> None:
        super().__init__()
        self.difference, self.midpoint = nn.Linear(latent, width), nn.Linear(latent, width)
        self.score = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        apart = self.difference(functional.normalize((first - second).abs())).relu()
        between = self.midpoint(functional.normalize((first + second).abs())).relu()
        both = torch.cat([functional.normalize(apart), functional.normalize(between)], 1)
        scores: Tensor = self.score(both)
        return scores[:, 0]


class SimilarityPreserving(Network):
    def __init__(self, model: "SITE", shape: Shape) -> None:
        super().__init__(*model.parts(shape))
        self.propensity = nn.Linear(shape.features, shape.arms)
        self.metric = PositionMetric(model.width)
        self.beta, self.gamma = model.beta, model.gamma

    def penalty(self, batch: Batch, encodings: Tensor) -> Tensor:
        logits = self.propensity(batch.features)
        treatment = batch.mean(batch.arm_errors(logits))
        arm = int(torch.randint(1, logits.shape[1], ()))
        treated, control = (((batch.arm == a) & (batch.weight > 0)).nonzero() for a in (arm, 0))
        if min(len(treated), len(control)) < 2:
            return treatment
        propensity = (logits[:, arm] - logits[:, 0]).detach().sigmoid()
        rows = hard_rows(propensity, treated[:, 0], control[:, 0])
        hard, chances, (left, right) = unit_spread(encodings)[rows], propensity[rows], _PAIRS
        learned = self.metric(hard[left], hard[right])
        dissimilarity = functional.mse_loss(learned, similarity(chances[left], chances[right]))
        i, j, k, _, m, _ = hard
        midpoints: Tensor = ((i + m - j - k) / 2).square().mean()
        batch.record("similarity", dissimilarity)
        batch.record("imbalance", midpoints)
        return treatment + self.beta * dissimilarity + self.gamma * midpoints


class SITE(TARNet):
    """`beta` weighs the loss of local similarity, and `gamma` the distance between midpoints."""

    beta: float = 0.1
    gamma: float = 0.01

    def build(self, shape: Shape) -> Network:
        return SimilarityPreserving(self, shape)
