"""Holding an encoder and a head to their protocols, whatever their types."""

from typing import Any

import torch
from torch import Tensor, nn

from rda_core.protocols import Encoder, Head


def run_encoder(encoder: Encoder, features: Tensor) -> Tensor:
    """The encodings, or an error that says how the encoder breaks its protocol."""
    return _checked(encoder, Encoder, features, "(rows, latent)")


def run_head(head: Head, encodings: Tensor) -> Tensor:
    """The predictions, or an error that says how the head breaks its protocol."""
    return _checked(head, Head, encodings, "(rows, arms)")


def as_module(part: Encoder | Head) -> nn.Module:
    """A part that is a plain function becomes a module with nothing to train."""
    return part if isinstance(part, nn.Module) else _Function(part)


def dtype_of(module: nn.Module) -> torch.dtype:
    """The precision that the module's inputs must have."""
    tensors = (*module.parameters(), *module.buffers())
    return next((each.dtype for each in tensors if each.is_floating_point()), torch.float32)


class _Function(nn.Module):
    def __init__(self, function: Encoder | Head) -> None:
        super().__init__()
        self.function = function

    def forward(self, inputs: Tensor) -> Tensor:
        return self.function(inputs)


def _checked(part: Any, protocol: type, inputs: Tensor, shape: str) -> Tensor:
    role = protocol.__name__.lower()
    if not isinstance(part, protocol):
        raise TypeError(f"the {role} must be callable on a tensor, got {type(part).__name__}")
    outputs = part(inputs)  # type: ignore[operator]
    if not isinstance(outputs, Tensor) or outputs.ndim < 2 or len(outputs) != len(inputs):
        found = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
        raise ValueError(
            f"expected the {role} to give a tensor {shape} for {len(inputs)} rows, got {found}"
        )
    return outputs
