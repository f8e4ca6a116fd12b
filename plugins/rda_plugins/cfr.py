"""Counterfactual regression (Shalit, Johansson and Sontag 2017): TARNet, with a penalty on the
distance between the arms' encodings."""

from collections.abc import Callable

import torch
from torch import Tensor

from rda_core.models.data import Shape
from rda_core.protocols import Encoder, Head
from rda_core.training.layers import unit_spread
from rda_core.training.network import Batch, Network
from rda_plugins.tarnet import TARNet

# A distance's cost is quadratic in rows, and this many give a good enough gradient.
_COMPARED_ROWS = 128


def wasserstein(points: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """The Sinkhorn approximation to the distance between two distributions over `points`."""
    cost = torch.cdist(points[first > 0], points[second > 0])
    first, second = first[first > 0], second[second > 0]
    with torch.no_grad():
        kernel = torch.exp(-10 * cost / (cost.mean() + 1e-8)) + 1e-12
        left = first
        for _ in range(10):
            right = second / (left @ kernel)
            left = first / (kernel @ right)
    return left @ (kernel * cost) @ right


def mmd(points: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """The maximum mean discrepancy between two distributions over `points`, by Gaussian kernel."""
    norms = points.square().sum(1)
    kernel = torch.exp(points @ points.T - (norms[:, None] + norms) / 2)
    return ((first - second) @ kernel @ (first - second)).clamp(min=1e-8).sqrt()


DISTANCES = {"wasserstein": wasserstein, "mmd": mmd}


class Balanced(Network):
    def __init__(
        self, encoder: Encoder, head: Head, distance: Callable[..., Tensor], alpha: float
    ) -> None:
        super().__init__(encoder, head)
        self.distance, self.alpha = distance, alpha

    def penalty(self, batch: Batch, encodings: Tensor) -> Tensor | float:
        arm, weight = batch.arm[:_COMPARED_ROWS], batch.weight[:_COMPARED_ROWS]
        masses = (arm == arm[weight > 0].unique()[:, None]) * weight
        if len(masses) < 2:
            return 0.0
        control, *others = masses / masses.sum(1, keepdim=True)
        points = unit_spread(encodings[:_COMPARED_ROWS]) / encodings.shape[1] ** 0.5
        imbalance = torch.stack([self.distance(points, control, other) for other in others]).mean()
        batch.record("imbalance", imbalance)
        return self.alpha * imbalance


class CFR(TARNet):
    """`alpha` weighs the `distance`, "wasserstein" or "mmd", against the factual loss."""

    distance: str = "wasserstein"
    alpha: float = 0.1

    balances_arms = True

    def build(self, shape: Shape) -> Network:
        if self.distance not in DISTANCES:
            raise ValueError(f"expected distance 'wasserstein' or 'mmd', got {self.distance!r}")
        return Balanced(*self.parts(shape), DISTANCES[self.distance], self.alpha)
