"""Running hooks on a model that is already fitted, without its training rows."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn

from rda_core.protocols import Array, Encoder, Head, State
from rda_core.restoration.averaging import average
from rda_core.table.labels import Arms
from rda_core.training.devices import present_device, seeded
from rda_core.training.hooks import TableReader, TrainingHook
from rda_core.training.layers import mlp
from rda_core.training.network import (
    Batch,
    Network,
    Regression,
    evaluate,
    export_weights,
    import_weights,
)
from rda_core.training.parts import as_module, dtype_of, run_encoder, run_head
from rda_core.training.trainer import Schedule, train

_SOURCE_ROWS = 4_096
_SCHEDULE = Schedule(epochs=15, batch_size=128, learning_rate=2e-3)


class Alignable(TableReader, Protocol):
    """What alignment needs of a fitted model. `Backbone` documents each member."""

    arms_: Arms
    device: str

    def network(self) -> Network | None: ...

    def from_head(self, outputs: Array) -> Array: ...

    def to_responses(self, predictions: Any, count: int) -> Array: ...

    def clean_responses(self, rows: Array) -> Array: ...


class CovariateEncoder(nn.Module):
    """From a corrupted row back to covariate space. It starts as the identity."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.correction = mlp(2 * features, 128, 2, features)
        for parameter in self.correction[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        gaps = (features == 0).to(features)
        return features + self.correction(torch.cat([features, gaps], 1))  # type: ignore[no-any-return]


class _Anchored(Regression):
    """Stays close to given outputs on source rows, which keeps the encoder from collapsing."""

    def train(self, mode: bool = True) -> Self:
        # The encoder is tuned as it will be used: with no dropout and no sampling.
        return super().train(False)


@dataclass(frozen=True)
class Alignment:
    """A model's way to read zero-padded rows.

    `encoder` stands in for the model's own, or, for a model without one, maps rows to covariates.
    It is None where the model's own encoder was trained jointly with the hooks.
    """

    encoder: Encoder | None
    history: dict[str, list[float]]

    @classmethod
    def learn(cls, model: Alignable, hooks: Sequence[TrainingHook], seed: int) -> Self:
        """Tune a new encoder on rows drawn from the profile. The model is left unchanged."""
        device = present_device(model.device)
        source = model.posterior_.profile.sample(_SOURCE_ROWS, np.random.default_rng(seed))
        features = torch.from_numpy(model.schema_.features(source)).to(device)
        with seeded(seed, device):
            network = _untuned(model).to(device).eval()
            features = features.to(dtype_of(network))
            with torch.no_grad():
                targets = run_head(network.head, run_encoder(network.encoder, features))
            # The anchor's weight must not depend on the units of a foreign head.
            spread = float(targets.std(0).square().mean().sqrt()) or 1.0
            network.head = _Scaled(network.head, 1 / spread)
            arm = torch.zeros(len(features), dtype=torch.long, device=device)
            rows = Batch(features, arm, targets / spread, torch.ones(len(features), device=device))
            for hook in hooks:
                hook.start(model, network.encoder, device)
            history = train(network, [rows], _SCHEDULE, hooks)
        return cls(network.encoder, history)

    def responses(self, model: Alignable, rows: Array) -> Array:
        """The model's responses for coded rows as they arrived."""
        rows = model.posterior_.blank(rows)
        responses = np.empty((len(rows), len(model.arms_)))
        # Zeros everywhere would describe one average person, not the population.
        empty = np.isnan(rows).all(1)
        width = responses.shape[1]
        responses[empty] = average(model.posterior_, rows[empty], model.clean_responses, width)
        if not empty.all():
            responses[~empty] = self._padded_responses(model, rows[~empty])
        return responses

    def export_state(self) -> State:
        weights = None if self.encoder is None else export_weights(self.encoder)
        return {"weights": weights, "history": self.history}

    @classmethod
    def import_state(cls, model: Alignable, state: State) -> Self:
        encoder = None
        if state["weights"] is not None:
            with seeded(0):
                encoder = _untuned(model).encoder
            import_weights(encoder, state["weights"])
        return cls(encoder, state["history"])

    def __reduce__(self) -> tuple[Any, ...]:
        on_cpu = None if self.encoder is None else copy.deepcopy(as_module(self.encoder)).cpu()
        return Alignment, (on_cpu, self.history)

    def _padded_responses(self, model: Alignable, rows: Array) -> Array:
        if self.encoder is None:
            return model.clean_responses(rows)
        encodings = evaluate(self.encoder, model.schema_.features(rows), model.device)
        network = model.network()
        if network is None:
            return model.clean_responses(model.schema_.rows_from(encodings))
        outputs = evaluate(network.head, encodings, model.device)
        return model.to_responses(model.from_head(outputs), len(rows))


class _Scaled(nn.Module):
    """A frozen head, rescaled."""

    def __init__(self, head: Head, factor: float) -> None:
        super().__init__()
        self.head, self.factor = as_module(head).requires_grad_(False), factor

    def forward(self, encodings: Tensor) -> Tensor:
        return self.head(encodings) * self.factor  # type: ignore[no-any-return]


def _untuned(model: Alignable) -> Network:
    network = model.network()
    if network is None:
        return _Anchored(CovariateEncoder(model.schema_.width), nn.Identity())
    encoder, head = (copy.deepcopy(as_module(part)) for part in (network.encoder, network.head))
    if not any(parameter.requires_grad for parameter in encoder.parameters()):
        # A frozen encoder may read any units, so what is tuned is a correction in front of it.
        correction = CovariateEncoder(model.schema_.width).to(dtype_of(network))
        encoder = nn.Sequential(correction, encoder)
    return _Anchored(encoder, head)
