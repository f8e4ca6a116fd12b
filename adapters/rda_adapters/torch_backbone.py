"""A user's own torch encoder and head, trained here."""

import copy
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from rda_adapters.torch_network import Outcomes
from rda_core.models.data import Shape
from rda_core.models.neural import NeuralBackbone
from rda_core.training.network import Network


class Torch(NeuralBackbone):
    """`encoder` and `head` are modules, which are copied, or functions from a `Shape` to one."""

    encoder: Any = None
    head: Any = None

    # A saved file holds no code, and the modules are the user's code.
    capabilities = replace(NeuralBackbone.capabilities, exportable=False)

    @property
    def network_(self) -> Network:
        if not isinstance(self.estimator_, Network):
            raise TypeError(f"expected a model's estimator_, got {type(self.estimator_).__name__}")
        return self.estimator_

    @network_.setter
    def network_(self, network: Network) -> None:
        self.estimator_ = network

    def build(self, shape: Shape) -> Network:
        encoder, head = (self._module(name, shape) for name in ("encoder", "head"))
        network = Network(encoder, Outcomes(head)).cpu().float().eval()
        try:
            # This also gives lazy layers their sizes.
            arms = network(torch.zeros(2, shape.features, dtype=torch.float32)).shape[1]
        except RuntimeError as error:
            raise ValueError(
                f"the encoder and head failed on {shape.features} features (one for each number "
                f"or flag in use, and one for each category level): {error}"
            ) from error
        if arms != shape.arms:
            raise ValueError(f"the treatment has {shape.arms} arms, but the head gives {arms}")
        return network

    def _module(self, name: str, shape: Shape) -> nn.Module:
        given = getattr(self, name)
        module = given(shape) if callable(given) and not isinstance(given, nn.Module) else given
        if not isinstance(module, nn.Module):
            raise TypeError(
                f"expected a torch module, or a function that makes one, as {name}=, got {module!r}"
            )
        return copy.deepcopy(module)
