"""What one cell's true value may be, given the cell itself and a message from its row."""

from dataclasses import dataclass

import numpy as np

from rda_core.faults.corruption import Fault, swap_matrix, true_density
from rda_core.profile.marginals import LevelMarginal, Marginal, NumberMarginal
from rda_core.profile.mixtures import Bumps, Message, choose
from rda_core.protocols import Array


@dataclass(frozen=True)
class LevelBelief:
    """`chances` (rows, levels) of each true level, and of the cell being false or missing."""

    marginal: LevelMarginal
    chances: Array
    doubt: Array

    def __getitem__(self, rows: Array) -> "LevelBelief":
        return LevelBelief(self.marginal, self.chances[rows], self.doubt[rows])

    def score_moments(self) -> tuple[Array, Array]:
        mean = self.chances @ self.marginal.scores
        return mean, self.chances @ self.marginal.scores**2 - mean**2

    def quantiles(self, levels: Array) -> Array:
        """Codes (rows, draws) at the given quantile levels, in order of their first score."""
        order = np.argsort(self.marginal.scores[:, 0], kind="stable")
        return np.asarray(order[choose(self.chances[:, order], levels)[0]], dtype=float)


@dataclass(frozen=True)
class NumberBelief:
    """The observed `values` are true with chance 1 - `doubt`; `bumps` share out the rest."""

    marginal: NumberMarginal
    values: Array
    bumps: Bumps
    doubt: Array

    def __getitem__(self, rows: Array) -> "NumberBelief":
        return NumberBelief(self.marginal, self.values[rows], self.bumps[rows], self.doubt[rows])

    def score_moments(self) -> tuple[Array, Array]:
        marginal, bumps = self.marginal, self.bumps
        own = np.nan_to_num(marginal.score(self.values)[:, 0])
        scores = marginal.score_standard(bumps.mean)
        slopes = marginal.each(marginal.slope, bumps)
        mean = (1 - self.doubt) * own + (bumps.weight * scores).sum(1)
        spread = bumps.weight * ((scores - mean[:, None]) ** 2 + slopes**2 * bumps.variance)
        return mean[:, None], ((1 - self.doubt) * (own - mean) ** 2 + spread.sum(1))[:, None]

    def quantiles(self, levels: Array) -> Array:
        """Values (rows, draws) that follow the belief where `levels` are uniform."""
        doubt = np.maximum(self.doubt, 1e-12)[:, None]
        false = self.marginal.values(self.bumps.quantiles(np.minimum(levels / doubt, 1)))
        return np.where(levels <= doubt, false, self.values[:, None])


Belief = LevelBelief | NumberBelief


def believe(
    marginal: Marginal, faults: tuple[Fault, ...], cells: Array, message: Message
) -> Belief:
    if isinstance(marginal, LevelMarginal):
        return _level_belief(marginal, sum(fault.rate for fault in faults), cells, message)
    return _number_belief(marginal, faults, cells, message)


def _level_belief(marginal: LevelMarginal, rate: float, cells: Array, message: Message) -> Belief:
    gaps, codes = np.isnan(cells), np.nan_to_num(cells).astype(int)
    evidence = swap_matrix(len(marginal.mass), rate)[codes]
    chances = (marginal.given(message) + 1e-300) * np.where(gaps[:, None], 1, evidence)
    chances /= chances.sum(1, keepdims=True)
    doubt = np.where(gaps, 1, 1 - chances[np.arange(len(cells)), codes])
    return LevelBelief(marginal, chances, doubt)


def _number_belief(
    marginal: NumberMarginal, faults: tuple[Fault, ...], cells: Array, message: Message
) -> Belief:
    prior, gaps = marginal.given(message), np.isnan(cells)
    if not faults:
        bumps = marginal.sharpened(prior)
        weighted = Bumps(bumps.weight * gaps[:, None], bumps.mean, bumps.variance)
        return NumberBelief(marginal, cells, weighted, gaps.astype(float))
    values = np.where(gaps, marginal.center, cells)
    standard = marginal.standard(values)
    truthful = 1 - sum(fault.rate for fault in faults)
    by_grid = all(fault.off_grid is not None for fault in faults)
    density = true_density(marginal, marginal.true_terms(prior, standard), values, by_grid)
    true = np.where(gaps, 0, truthful * density)
    parts = []
    for fault in faults:
        weight = fault.rate * fault.terms(marginal, prior, standard)
        total = fault.gain**2 * prior.variance + fault.noise**2
        pull = np.where(gaps[:, None], 0, fault.gain * prior.variance / total)
        mean = prior.mean + pull * (standard[:, None] - fault.offset - fault.gain * prior.mean)
        variance = np.maximum(prior.variance * (1 - fault.gain * pull), 0)
        weight = np.where(gaps[:, None], prior.weight, weight)
        parts.append(marginal.sharpened(Bumps(weight, mean, variance)))
    weight = np.hstack([part.weight for part in parts])
    weight /= (weight.sum(1) + true + 1e-300)[:, None]
    mean, variance = np.hstack([p.mean for p in parts]), np.hstack([p.variance for p in parts])
    doubt = np.where(gaps, 1, weight.sum(1))
    return NumberBelief(marginal, cells, Bumps(weight, mean, variance), doubt)
