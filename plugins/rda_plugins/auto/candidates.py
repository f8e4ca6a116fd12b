"""The terms that may extend a parent term, with their prior chances."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rda_core.protocols import Array
from rda_core.regression.hinges import ABOVE, BELOW, FALL, LINE, RISE, knots_near, shaped
from rda_core.regression.sample import Sample
from rda_plugins.auto.terms import ANY_ARM, Factor, Term

_QUANTILES = np.r_[0.01, np.linspace(0.02, 0.98, 49), 0.99]
_KNOTS_TRIED = 4
_SCREENED = 2


@dataclass(frozen=True)
class Offer:
    """`values` (candidates, rows) of the parent times each factor; None stands for the parent."""

    parent: Term
    factors: list[Factor | None]
    values: Array
    prior: Array

    def term(self, at: int) -> Term:
        factor = self.factors[at]
        added = () if factor is None else (factor,)
        return Term(self.parent.arm, tuple(sorted(self.parent.factors + added)))


class Candidates:
    def __init__(self, sample: Sample, rng: np.random.Generator) -> None:
        self.sample, self.rng = sample, rng
        self.features = np.ascontiguousarray(sample.features.T)

    def values(self, term: Term) -> Array:
        values: Array = ((self.sample.arm == term.arm) | (term.arm == ANY_ARM)).astype(np.float32)
        for factor in term.factors:
            values *= shaped(self.features[factor.feature], factor.shape, factor.knot)
        return values

    def around(
        self, parent: Term, vacated: Term | None, terms: list[Term], weight: Array, residual: Array
    ) -> Offer:
        """Extensions on the most promising features, on one in use, and on the vacated term's."""
        base = self.values(parent) * weight
        active = sorted({factor.feature for term in terms for factor in term.factors})
        # A feature that matters once is likely to matter again.
        chances = np.full(len(self.features), 0.55 / len(self.features))
        chances[active] += 0.45 / (len(active) + 1)
        rough, starts = self._rough
        leaning = base * (residual - base * (base @ residual) / (base @ base + 1e-12))
        promise = np.maximum.reduceat((rough @ leaning) ** 2, starts) / (leaning @ leaning + 1e-12)
        promise = promise / 2 + np.log(chances) + self.rng.gumbel(size=len(chances))
        tried = set(np.argsort(-promise)[:_SCREENED].tolist())
        if active:
            tried.add(active[int(self.rng.integers(len(active)))])
        own = Counter(vacated.factors) - Counter(parent.factors) if vacated else {}
        kept = {factor.feature: factor for factor in own}
        factors: list[Factor | None] = [None]
        values, prior = [np.ones((1, len(base)), dtype=np.float32)], [0.15]
        for feature in sorted(tried | kept.keys()):
            for shape, knots, share in self._shapes(feature, kept.get(feature)):
                values.append(shaped(self.features[feature], shape, knots[:, None]))
                factors += [Factor(feature, shape, knot) for knot in knots.tolist()]
                prior += [chances[feature] * share] * len(knots)
        stacked = np.concatenate(values)
        stacked *= base
        return Offer(parent, factors, stacked, np.array(prior))

    def _shapes(self, feature: int, kept: Factor | None) -> list[tuple[int, Array, float]]:
        """Each shape, the knots to try it at, and the prior share of each of those."""
        knots = self._knots[feature]
        if len(knots) <= 1:
            return [(ABOVE, knots, 0.5), (BELOW, knots, 0.5)]
        picks = self.rng.integers(len(knots), size=_KNOTS_TRIED)
        if kept and kept.shape != LINE:
            picks[:3] = np.clip(
                np.searchsorted(knots, kept.knot) + np.arange(-1, 2), 0, len(knots) - 1
            )
        knots = knots[sorted(set(picks.tolist()))]
        bends = [(shape, knots, 0.5 / 4 / len(knots)) for shape in (RISE, FALL, ABOVE, BELOW)]
        return [(LINE, np.zeros(1, dtype=np.float32), 0.5), *bends]

    @cached_property
    def _knots(self) -> list[Array]:
        return [knots_near(values, _QUANTILES) for values in self.features]

    @cached_property
    def _rough(self) -> tuple[Array, Array]:
        """A few standardised shapes of each feature for screening, and where each one's start."""
        blocks = []
        for values, knots in zip(self.features, self._knots, strict=True):
            block = [values]
            if len(knots) > 1:
                cuts = knots[(np.array([0.15, 0.5, 0.85]) * len(knots)).astype(int)]
                block += [np.abs(values - cuts[1]), *shaped(values, ABOVE, cuts[:, None])]
            blocks.append(np.array(block))
        rough = np.concatenate(blocks)
        rough = (rough - rough.mean(1, keepdims=True)) / (rough.std(1, keepdims=True) + 1e-9)
        return rough, np.cumsum([0, *map(len, blocks[:-1])])
