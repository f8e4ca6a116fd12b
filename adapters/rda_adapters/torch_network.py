"""A fitted encoder and head, arranged so that the adversary can work on their latent space."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rda_adapters.torch_calls import frozen_copy
from rda_core.table.schema import Schema
from rda_core.training.network import Network


class Outcomes(nn.Module):
    """A head's answer as (rows, arms), whether it gives that or one tensor for each arm."""

    def __init__(self, head: Any) -> None:
        super().__init__()
        self.head = head

    def forward(self, encodings: Tensor) -> Tensor:
        answer = self.head(encodings)
        outcomes: Tensor = answer if isinstance(answer, Tensor) else torch.column_stack(answer)
        if outcomes.ndim != 2 or outcomes.shape[1] < 2:
            raise ValueError(
                "expected the head to give one outcome for each arm, (rows, arms), "
                f"got shape {tuple(outcomes.shape)}"
            )
        return outcomes


class OwnUnits(nn.Module):
    """From standardised features back to the numbers that the user's encoder was fitted on."""

    slopes: Tensor
    offsets: Tensor

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        slopes, offsets = torch.zeros(schema.width, len(schema.columns)), []
        for at, (column, span) in enumerate(zip(schema.columns, schema.spans, strict=True)):
            levels = torch.tensor(np.array(column.levels, dtype=np.float32))
            if column.kind == "category":
                slopes[span, at], offset = levels, 0.0
            elif column.kind == "flag":
                slopes[span, at], offset = levels[-1] - levels[0], float(levels.mean())
            else:
                slopes[span, at], offset = column.scale, column.center
            offsets.append(offset)
        self.register_buffer("slopes", slopes, persistent=False)
        self.register_buffer("offsets", torch.tensor(offsets), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        return features @ self.slopes + self.offsets


def latent_network(encoder: nn.Module, head: nn.Module, schema: Schema) -> Network:
    """Copies of a frozen encoder and head that read features, in the trainer's precision."""
    encoder, head = (frozen_copy(part).float() for part in (encoder, head))
    return Network(nn.Sequential(OwnUnits(schema).float(), encoder), Outcomes(head)).eval()
