"""Formulas and curves that predict a number better than the Gaussian's straight lines do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Literal, get_args

import numpy as np

from rda_core.profile.marginals import Marginal, NumberMarginal
from rda_core.protocols import Array

# Sums are linear in the values, and products and ratios in their logarithms.
Link = Literal["value", "log", "score"]

_MOST_ROWS, _LEAST_ROWS = 1_500, 60
_STRAIGHT_INPUTS, _CURVED_INPUTS, _MOST_TERMS = 4, 2, 12
_HINGES = np.array([-1.0, 0.0, 1.0])
# A term must leave at most this share of the squared error, and a tie of the held-out one.
_TERM_LEAVES, _TIE_LEAVES = 0.96, 0.7


@dataclass(frozen=True)
class Tie:
    """The `target`'s link is a sum of `terms`, each a product of two of the `inputs`' factors.

    Its score is then `blend` times (1, the tie's score, the Gaussian's mean), with `variance`.
    """

    target: int
    link: Link
    inputs: tuple[int, ...]
    centers: Array
    scales: Array
    terms: Array
    weights: Array
    blend: Array
    variance: float

    def score(self, marginals: Sequence[Marginal], rows: Array) -> Array:
        """The predicted score, which is NaN where an input is missing."""
        linked = np.column_stack(
            [_link(self.link, marginals[at], rows[:, at]) for at in self.inputs]
        )
        predicted = (
            _products(_factors((linked - self.centers) / self.scales), self.terms) @ self.weights
        )
        target = marginals[self.target]
        assert isinstance(target, NumberMarginal)
        if self.link == "score":
            return np.asarray(np.clip(predicted, *target.score(np.array(target.bounds))[:, 0]))
        values = np.exp(np.minimum(predicted, 700)) if self.link == "log" else predicted
        return target.score(values)[:, 0]


def find_ties(marginals: Sequence[Marginal], rows: Array) -> Iterator[Tie]:
    """At most one for each number, fitted on the first rows and borne out by the others."""
    rows = rows[:_MOST_ROWS]
    if len(rows) < _LEAST_ROWS or not any(isinstance(m, NumberMarginal) for m in marginals):
        return
    cut = len(rows) * 3 // 5
    scores = np.column_stack([m.score(c)[:, 0] for m, c in zip(marginals, rows.T, strict=True)])
    searches = [_Search(link, marginals, rows[:cut]) for link in get_args(Link)]
    for target, marginal in enumerate(marginals):
        if isinstance(marginal, NumberMarginal):
            ties = [tie for search in searches if (tie := search.fit(target))]
            # The straight line has every tie's inputs, so that only a curve can beat it.
            inputs = sorted({at for tie in ties for at in tie.inputs})
            left = [_error_left(tie, marginals, rows[cut:], scores[cut:], inputs) for tie in ties]
            if ties and min(left) < _TIE_LEAVES:
                yield ties[int(np.argmin(left))]


def blended(tie: Tie, predicted: Array, straight: Array, scores: Array) -> Tie:
    """The tie with its `blend` and `variance` fitted to the true scores."""
    design = np.column_stack([np.ones(len(scores)), predicted, straight])
    blend = np.linalg.lstsq(design, scores)[0]
    return replace(tie, blend=blend, variance=float(np.mean((design @ blend - scores) ** 2)))


class _Search:
    """Forward selection under one link: first of a few inputs, then of terms made of those."""

    def __init__(self, link: Link, marginals: Sequence[Marginal], rows: Array) -> None:
        self.link = link
        linked = np.column_stack(
            [_link(link, m, c) for m, c in zip(marginals, rows.T, strict=True)]
        )
        is_known = ~np.isnan(linked)
        # A logarithm has to exist for nearly every value.
        self.is_usable = (is_known.sum(0) >= 0.95 * (~np.isnan(rows)).sum(0)) & is_known.any(0)
        self.is_usable &= [isinstance(m, NumberMarginal) or m.size == 1 for m in marginals]
        known = np.ma.masked_array(linked, ~(is_known & self.is_usable))
        self.centers, self.scales = known.mean(0).filled(0), known.std(0).filled(1) + 1e-12
        self.standard = (linked - self.centers) / self.scales
        self.filled = np.nan_to_num(self.standard) * self.is_usable
        self.gram = self.filled.T @ self.filled
        self.bends = np.abs(self.filled) - np.abs(self.filled).mean(0)
        self.bends /= self.bends.std(0) + 1e-9

    def fit(self, target: int) -> Tie | None:
        if not self.is_usable[target]:
            return None
        inputs, weights = _select(self.gram, target, _STRAIGHT_INPUTS, 0.99)
        residual = self.filled[:, target] - self.filled[:, inputs] @ weights
        # A curve shows in the residuals, and a product in their size.
        bent = np.abs(residual @ self.bends) + np.abs(np.abs(residual) @ self.bends)
        bent[[target, *inputs]] = 0
        inputs += [int(at) for at in np.argsort(-bent)[:_CURVED_INPUTS] if bent[at] > 0]
        cells = self.standard[:, [*inputs, target]]
        cells = cells[~np.isnan(cells).any(1)]
        if not inputs or len(cells) < _LEAST_ROWS / 2:
            return None
        terms = _all_terms(len(inputs))
        design = np.column_stack([_products(_factors(cells[:, :-1]), terms), cells[:, -1]])
        means = design.mean(0)
        design -= means
        leaves = min(_TERM_LEAVES, 1 - 8 / len(cells))
        chosen, weights = _select(design.T @ design, len(terms), _MOST_TERMS, leaves)
        if not chosen:
            return None
        weights = np.r_[means[-1] - means[chosen] @ weights, weights] * self.scales[target]
        weights[0] += self.centers[target]
        # Only the inputs in use stay, since a tie is lost with any one of them.
        terms = np.vstack([[0, 0], terms[chosen]])
        owner, shape = np.divmod(terms - 1, 1 + len(_HINGES))
        used = np.unique(owner[terms > 0])
        terms = np.where(
            terms > 0, 1 + np.searchsorted(used, owner) * (1 + len(_HINGES)) + shape, 0
        )
        kept = [inputs[at] for at in used]
        scaling = self.centers[kept], self.scales[kept]
        return Tie(target, self.link, tuple(kept), *scaling, terms, weights, np.eye(3)[1], 1.0)


def _link(link: Link, marginal: Marginal, cells: Array) -> Array:
    if link == "value" or not isinstance(marginal, NumberMarginal):
        return cells
    return (
        marginal.score(cells)[:, 0]
        if link == "score"
        else np.log(np.where(cells > 0, cells, np.nan))
    )


def _factors(standard: Array) -> Array:
    """A column of ones, then for each input itself and its hinges."""
    each = np.dstack([standard, np.maximum(standard[:, :, None] - _HINGES, 0)])
    return np.column_stack([np.ones(len(standard)), each.reshape(len(standard), -1)])


def _products(factors: Array, terms: Array) -> Array:
    return np.asarray(factors[:, terms[:, 0]] * factors[:, terms[:, 1]])


def _all_terms(inputs: int) -> Array:
    """Each factor alone, and each product of two inputs."""
    factors = range(1, 1 + inputs * (1 + len(_HINGES)))
    products = combinations_with_replacement(factors[:: 1 + len(_HINGES)], 2)
    return np.array([*((0, factor) for factor in factors), *products])


def _select(gram: Array, target: int, most: int, leaves: float) -> tuple[list[int], Array]:
    """Forward selection for one column of a Gram matrix on the others, and their weights."""
    cross, left, floor = gram[target].copy(), np.diag(gram).copy(), 1e-9 * np.diag(gram) + 1e-12
    chosen: list[int] = []
    basis = np.zeros((most, len(gram)))
    while len(chosen) < most and left[target] > floor[target]:
        gains = np.where(left > floor, cross**2 / np.maximum(left, floor), 0)
        gains[target] = 0
        best = int(gains.argmax())
        if left[target] - gains[best] > leaves * left[target]:
            break
        new = basis[len(chosen)] = (gram[best] - basis[:, best] @ basis) / np.sqrt(left[best])
        cross, left = cross - new * new[target], left - new**2
        chosen.append(best)
    return chosen, np.linalg.solve(gram[np.ix_(chosen, chosen)], gram[chosen, target])


def _error_left(
    tie: Tie, marginals: Sequence[Marginal], rows: Array, scores: Array, inputs: list[int]
) -> float:
    """The share of a straight line's squared error that is left once the tie joins it."""
    table = np.column_stack([scores[:, [tie.target, *inputs]], tie.score(marginals, rows)])
    table = table[~np.isnan(table).any(1)]
    if len(table) < 4 * table.shape[1]:
        return 1.0
    table -= table.mean(0)
    straight, curved = (
        np.mean((table[:, 0] - design @ np.linalg.lstsq(design, table[:, 0])[0]) ** 2) + 1e-3
        for design in (table[:, 1:-1], table[:, 1:])
    )
    # Few rows can favour a tie by chance.
    return float(curved / straight) + 4 / len(table)
