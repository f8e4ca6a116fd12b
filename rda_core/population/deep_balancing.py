"""Deep global balancing (DGBR; Kuang et al. 2018): balance an autoencoder's codes."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rda_core.population.global_balancing import EVENNESS, balance_globally, regulariser
from rda_core.population.weighting import Solution
from rda_core.protocols import Array
from rda_core.regression.linear import spread
from rda_core.training.devices import seeded
from rda_core.training.layers import mlp
from rda_core.training.network import Batch, Network, evaluate
from rda_core.training.trainer import Schedule, train

LATENT = 8
_WIDTH = 64
_STEPS = 400
_BATCH_ROWS = 128


class Autoencoder(Network):
    """Reconstructs rows from their codes and, given classes in `Batch.arm`, predicts those too."""

    def __init__(self, features: int, latent: int, classes: int) -> None:
        super().__init__(mlp(features, _WIDTH, 1, latent), nn.Linear(latent, classes))
        self.decoder = mlp(latent, _WIDTH, 1, features)

    def loss(self, batch: Batch) -> Tensor:
        codes = self.encoder(batch.features)
        errors = functional.cross_entropy(self.head(codes), batch.arm, reduction="none")
        return batch.mean(errors + (self.decoder(codes) - batch.features).square().mean(1))

    def validation_loss(self, batch: Batch) -> Tensor:
        return self.loss(batch)


class DeepBalancing:
    """Without an outcome, the codes only have to reconstruct the rows."""

    def decorrelate(self, features: Array, owners: Array, seed: int) -> Solution:
        return learn_jointly(features, owners, np.zeros(len(features), dtype=int), seed)[1]


def learn_jointly(
    features: Array,
    owners: Array,
    classes: Array,
    seed: int,
    latent: int = LATENT,
    evenness: float = EVENNESS,
) -> tuple[Autoencoder, Solution]:
    """Alternate between the network under the weights, and the weights under its codes."""
    count, width = features.shape
    epochs = -(-_STEPS * min(count, _BATCH_ROWS) // count)
    schedule = Schedule(epochs, _BATCH_ROWS, 5e-3, 1e-2, validation_fraction=0.15, patience=100)
    inputs, arm = torch.tensor(features, dtype=torch.float32), torch.tensor(classes).long()
    solution = Solution(np.full(count, 1 / count))
    with seeded(seed):
        network = Autoencoder(width, min(latent, width), int(classes.max()) + 1)
        for is_last in (False, True):
            weight = torch.tensor(count * solution.weights, dtype=torch.float32)
            if not is_last or classes.any():
                train(network, [Batch(inputs, arm, arm.float(), weight)], schedule)
            if not is_last:
                imbalance = regulariser(features, owners, _views(network, features, owners))
                solution = balance_globally(imbalance, np.zeros(count), evenness)
    return network, solution


def _views(network: Autoencoder, features: Array, owners: Array) -> Array:
    """For each feature, the codes of the rows with its column hidden: (features, rows, latent)."""
    scale = spread(evaluate(network.encoder, features, "cpu").astype(float))
    hidden = (evaluate(network.encoder, features * (owners != at), "cpu") for at in owners)
    return np.array([codes / scale for codes in hidden])
