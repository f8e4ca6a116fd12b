"""A small network that reads a corrupted row and gives a model's expected clean answer."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import nn

from rda_core.profile.marginals import NumberMarginal
from rda_core.protocols import Array
from rda_core.restoration.averaging import effects_of
from rda_core.restoration.posterior import Posterior
from rda_core.table.schema import Schema
from rda_core.training.devices import present_device, seeded
from rda_core.training.layers import mlp
from rda_core.training.network import (
    Batch,
    Network,
    Regression,
    evaluate,
    export_weights,
    import_weights,
)
from rda_core.training.trainer import Schedule, train

_WIDTH, _DEPTH = 96, 3
_KNOTS = 400
_CHUNK_ROWS = 32_768


@dataclass(frozen=True)
class Lookup:
    """For one faulty number, judged alone: its expected value and the chance that it is false.

    `answers` is (on or off the grid, those two, `knots`). A network would learn such sharp
    functions poorly, so they are tabulated for it.
    """

    column: int
    knots: Array
    answers: Array

    @classmethod
    def learn(cls, posterior: Posterior, column: int, false_cells: Array) -> Self:
        marginal = posterior.profile.marginals[column]
        assert isinstance(marginal, NumberMarginal)
        values, counts = np.unique(false_cells, return_counts=True)
        # Faults pile values up, and the belief jumps at each pile.
        piles = np.r_[marginal.points, values[counts > len(false_cells) / _KNOTS]]
        points = marginal.standard(piles)[:, None] + [-1e-4, 0, 1e-4]
        spread = np.quantile(marginal.standard(false_cells), np.linspace(0, 1, _KNOTS))
        knots = np.unique(np.r_[spread, points.ravel()])
        answers = []
        cells = marginal.tidy(marginal.unstandard(knots))
        on_grid = marginal.tidy(marginal.on_grid(cells))
        off_grid = np.where(
            marginal.is_off_grid(cells), cells, on_grid + 0.03 * marginal.step * marginal.scale
        )
        for sent in (on_grid, off_grid) if marginal.step else (cells,):
            belief = posterior.belief(column, sent, marginal.alone)
            mean = marginal.standard(belief.quantiles((np.arange(64)[:, None] + 0.5) / 64)).mean(0)
            answers.append([mean, belief.doubt(sent)])
        return cls(column, knots, np.array(answers))

    def read(self, posterior: Posterior, cells: Array) -> Array:
        """(rows, 2), and 0 for a gap."""
        marginal = posterior.profile.marginals[self.column]
        assert isinstance(marginal, NumberMarginal)
        standard = marginal.standard(cells)
        place = np.interp(np.nan_to_num(standard), self.knots, np.arange(len(self.knots)))
        left = np.minimum(place.astype(int), len(self.knots) - 2)
        side, past = marginal.is_off_grid(cells).astype(int), (place - left)[:, None]
        found = (1 - past) * self.answers[side, :, left] + past * self.answers[side, :, left + 1]
        return np.asarray(found * ~np.isnan(cells)[:, None])


@dataclass(frozen=True)
class Student:
    """Gives the control's response and each further arm's effect, less `center`, over `scale`."""

    lookups: tuple[Lookup, ...]
    weights: dict[str, Array]
    center: Array
    scale: Array

    @classmethod
    def learn(
        cls,
        schema: Schema,
        posterior: Posterior,
        versions: list[Array],
        responses: Array,
        epochs: int,
        device_name: str,
    ) -> Self:
        """`versions` are different corruptions of the rows whose clean `responses` are given."""
        lookups = tuple(
            Lookup.learn(posterior, column, cells[~np.isnan(cells)])
            for column in sorted(posterior.repairs.by_cell)
            if not schema.columns[column].is_discrete
            and not np.isnan(cells := versions[0][:, column]).all()
        )
        targets = np.column_stack([responses[:, 0], effects_of(responses)])
        # Effects are the aim, so the control's response gets little of the network's attention.
        center, scale = targets.mean(0), targets.std(0) * np.r_[4, np.ones(len(targets.T) - 1)]
        device = present_device(device_name)
        outcome = torch.tensor((targets - center) / (scale + 1e-300), dtype=torch.float32)
        labels = [torch.zeros(len(outcome), dtype=torch.long), outcome, torch.ones(len(outcome))]
        inputs = (torch.from_numpy(_inputs(schema, posterior, lookups, rows)) for rows in versions)
        batches = [Batch(*(part.to(device) for part in (each, *labels))) for each in inputs]  # type: ignore[arg-type]
        with seeded(posterior.seed, device):
            network = _Perceptron(batches[0].features.shape[1], len(center)).to(device)
            # Falling rates settle the weights, which the last percent of accuracy needs.
            for rate, share in ((4e-3, 0.6), (6e-4, 0.4)):
                train(network, batches, Schedule(round(share * epochs), 512, rate, 0.02))
                batches.reverse()
        return cls(lookups, export_weights(network), center, scale)

    def responses(self, schema: Schema, posterior: Posterior, rows: Array, device: str) -> Array:
        outputs = np.empty((len(rows), len(self.center)))
        for start in range(0, len(rows), _CHUNK_ROWS):
            inputs = _inputs(schema, posterior, self.lookups, rows[start : start + _CHUNK_ROWS])
            outputs[start : start + _CHUNK_ROWS] = evaluate(self._network, inputs, device)
        outputs = outputs * self.scale + self.center
        outputs[:, 1:] += outputs[:, :1]
        return outputs

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        # The cached network may be on a GPU.
        return Student, (self.lookups, self.weights, self.center, self.scale)

    @cached_property
    def _network(self) -> Network:
        with seeded(0):
            network = _Perceptron(self.weights["encoder.0.weight"].shape[1], len(self.center))
        import_weights(network, self.weights)
        return network


class _Perceptron(Regression):
    def __init__(self, inputs: int, outputs: int) -> None:
        # On many rows, smooth activations would take as long as the matrix products.
        layers = mlp(inputs, _WIDTH, _DEPTH, activation=lambda: nn.ReLU(inplace=True))
        super().__init__(layers, nn.Linear(_WIDTH, outputs))


def _inputs(
    schema: Schema, posterior: Posterior, lookups: tuple[Lookup, ...], rows: Array
) -> Array:
    """The features, the gaps, and what each lookup says."""
    features = schema.features(rows)
    extra = np.empty((len(rows), 2 * len(lookups)), dtype=np.float32)
    for index, lookup in enumerate(lookups):
        at = schema.spans[lookup.column].start
        found = lookup.read(posterior, rows[:, lookup.column])
        extra[:, 2 * index] = np.clip(features[:, at], -4, 4) / 2
        extra[:, 2 * index + 1] = found[:, 1]
        features[:, at] = found[:, 0]
    return np.concatenate([features, np.isnan(rows), extra], axis=1, dtype=np.float32)
