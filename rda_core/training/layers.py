"""Building blocks for encoders and heads."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


def mlp(
    inputs: int,
    width: int,
    depth: int,
    outputs: int | None = None,
    dropout: float = 0.0,
    activation: Callable[[], nn.Module] = nn.ELU,
) -> nn.Sequential:
    """A multilayer perceptron.

    Parameters
    ----------
    inputs, width, depth : int
        The number of inputs, the units in each hidden layer, and the number of hidden layers.
    outputs : int, optional
        The size of a last, linear layer. Without it the last hidden layer is the output.
    dropout : float
        The chance that training drops a hidden unit.
    activation : callable
        Makes the module that follows each hidden layer, such as `torch.nn.ReLU`.
    """
    layers: list[nn.Module] = []
    for layer in range(depth):
        layers += [nn.Linear(width if layer else inputs, width), activation()]
        if dropout:
            layers.append(nn.Dropout(dropout))
    if outputs is not None:
        layers.append(nn.Linear(width if depth else inputs, outputs))
    return nn.Sequential(*layers)


def unit_spread(encodings: Tensor, reference: Tensor | None = None) -> Tensor:
    """Centre and rescale, so that an encoder cannot lower a distance by shrinking its outputs."""
    reference = encodings if reference is None else reference
    centre = reference.mean(0)
    return (encodings - centre) * ((reference - centre).square().mean() + 1e-8).rsqrt()


class ArmHeads(nn.Module):
    """One network for each arm, all run as one batched product: (rows, latent) to (rows, arms)."""

    def __init__(
        self, inputs: int, arms: int, width: int, depth: int, dropout: float = 0.0
    ) -> None:
        super().__init__()
        sizes = [inputs, *[width] * depth, 1]
        self.dropout = nn.Dropout(dropout) if dropout else nn.Identity()
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for before, after in pairwise(sizes):
            # All arms start as the same function, so that effects start at zero.
            start = torch.empty(before, after).uniform_(-1, 1) / before**0.5
            self.weights.append(start.repeat(arms, 1, 1))
            self.biases.append(torch.zeros(arms, 1, after))

    def forward(self, encodings: Tensor) -> Tensor:
        weights, biases = list(self.weights.parameters()), list(self.biases.parameters())
        hidden = encodings.expand(len(weights[0]), -1, -1)
        for weight, bias in zip(weights[:-1], biases[:-1], strict=True):
            hidden = self.dropout(functional.elu(torch.baddbmm(bias, hidden, weight)))
        return torch.baddbmm(biases[-1], hidden, weights[-1])[:, :, 0].T
