"""The terms that may extend a parent term, with their prior chances."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from rda_core.protocols import Array
from rda_core.regression.hinges import ABOVE, BELOW, FALL, LINE, RISE, knots_near, shaped
from rda_core.regression.sample import Sample
from rda_plugins.auto.products import Factor
from rda_plugins.auto.terms import ANY_ARM, Term

_QUANTILES = np.r_[0.01, np.linspace(0.02, 0.98, 49), 0.99]
_KNOTS_TRIED = 4
_SCREENED = 2
_ROUGH_AT = (0.15, 0.5, 0.85)
# The prior chances of the parent as it is, and of the vacated term. The second is so small that
# only a term which the rows plainly need is sure to come back.
_WHOLE_CHANCES = [0.15, 1e-5]


class _Place(NamedTuple):
    """A knot to try, and the prior chance of each shape at it."""

    feature: int
    knot: float
    chance: float


@dataclass(frozen=True)
class Offer:
    """`values` (candidates, rows) of the `whole` terms, then of the first times each factor."""

    whole: list[Term]
    factors: list[tuple[int, int, float]]
    values: Array
    prior: Array

    def term(self, at: int) -> Term:
        if at < len(self.whole):
            return self.whole[at]
        parent, added = self.whole[0], Factor(*self.factors[at - len(self.whole)])
        return Term(parent.arm, tuple(sorted((*parent.factors, added))))


class Candidates:
    def __init__(self, sample: Sample, rng: np.random.Generator) -> None:
        self.rng, self.features = rng, np.ascontiguousarray(sample.features.T)
        self._in_arm = {arm: (sample.arm == arm).astype(np.float32) for arm in range(sample.arms)}
        self._in_arm[ANY_ARM] = np.ones(len(sample), dtype=np.float32)

    def values(self, term: Term) -> Array:
        values: Array = self._in_arm[term.arm]
        for factor in term.factors:
            values = values * shaped(self.features[factor.feature], factor.shape, factor.knot)
        return values

    def around(
        self, parent: Term, vacated: Term | None, active: list[int], weight: Array, residual: Array
    ) -> Offer:
        """The parent, the vacated term, and the parent's extensions.

        Those are on the most promising features, on an `active` one, and on the vacated term's.
        """
        whole = [parent] if vacated is None else [parent, vacated]
        weighted = [self.values(term) * weight for term in whole]
        base = weighted[0]
        # A feature that matters once is likely to matter again.
        chances = np.full(len(self.features), 0.55 / len(self.features))
        chances[active] += 0.45 / (len(active) + 1)
        tried = set(self._promising(base, residual, chances))
        if active:
            tried.add(active[pick(len(active), self.rng)])
        own = list(vacated.factors) if vacated else []
        for factor in parent.factors if vacated else ():
            own.remove(factor)
        kept = {factor.feature: factor for factor in own}

        lines, bends, flags = [], [], []
        for feature in sorted(tried | kept.keys()):
            chance, knots = float(chances[feature]), self._knots[feature]
            if len(knots) > 1:
                knots = self._some_knots(knots, kept.get(feature))
                lines.append(_Place(feature, 0.0, chance / 2))
                bends += [_Place(feature, knot, chance / 8 / len(knots)) for knot in knots]
            else:
                flags += [_Place(feature, knot, chance / 2) for knot in knots]
        steps = bends + flags
        places = {LINE: lines, ABOVE: steps, BELOW: steps, RISE: bends, FALL: bends}
        factors = [(at, shape, knot) for shape, each in places.items() for at, knot, _ in each]
        prior = _WHOLE_CHANCES[: len(whole)] + [p.chance for each in places.values() for p in each]
        return Offer(whole, factors, self._stacked(weighted, places), np.array(prior))

    def _promising(self, base: Array, residual: Array, chances: Array) -> list[int]:
        """Features drawn by their prior chance, and by what rough shapes of them would explain."""
        rough, starts = self._rough
        leaning = base * (residual - base * (base @ residual / (base @ base + 1e-12)))
        promise = np.maximum.reduceat((rough @ leaning) ** 2, starts) / (leaning @ leaning + 1e-12)
        promise = promise / 2 + np.log(chances) + self.rng.gumbel(size=len(chances))
        return list(promise.argsort()[-_SCREENED:].tolist())

    def _some_knots(self, knots: list[float], kept: Factor | None) -> list[float]:
        """A few at random, save that a factor which was in the model is tried near its own."""
        picks = []
        if kept and kept.shape != LINE:
            at = bisect_left(knots, kept.knot)
            picks = [max(at - 1, 0), at, min(at + 1, len(knots) - 1)]
        picks += [pick(len(knots), self.rng) for _ in range(_KNOTS_TRIED - len(picks))]
        return [knots[at] for at in sorted(set(picks))]

    def _stacked(self, whole: list[Array], places: dict[int, list[_Place]]) -> Array:
        """The `whole` terms' values, then the first's times each shape at each of its places.

        One subtraction serves the four shapes at a knot, which halves the cost of `shaped`.
        """
        edges = list(accumulate(map(len, places.values()), initial=len(whole)))
        values, base = np.empty((edges[-1], len(whole[0])), dtype=np.float32), whole[0]
        values[: len(whole)] = whole
        line, above, below, rise, fall = (values[start:end] for start, end in pairwise(edges))
        np.multiply(self.features.take([p.feature for p in places[LINE]], 0), base, out=line)
        past = self.features.take([p.feature for p in places[ABOVE]], 0)
        past -= np.array([p.knot for p in places[ABOVE]], dtype=np.float32)[:, None]
        np.multiply(past > 0, base, out=above)
        np.subtract(base, above, out=below)
        np.multiply(above[: len(rise)], past[: len(rise)], out=rise)
        np.multiply(below[: len(fall)], -past[: len(fall)], out=fall)
        return values

    @cached_property
    def _knots(self) -> list[list[float]]:
        return [knots_near(values, _QUANTILES).tolist() for values in self.features]

    @cached_property
    def _rough(self) -> tuple[Array, Array]:
        """A few standardised shapes of each feature for screening, and where each one's start."""
        blocks = []
        for values, knots in zip(self.features, self._knots, strict=True):
            block = [values]
            if len(knots) > 1:
                cuts = np.array([knots[int(at * len(knots))] for at in _ROUGH_AT], np.float32)
                block += [np.abs(values - cuts[1]), *shaped(values, ABOVE, cuts[:, None])]
            blocks.append(np.array(block))
        rough = np.concatenate(blocks)
        rough = (rough - rough.mean(1, keepdims=True)) / (rough.std(1, keepdims=True) + 1e-9)
        return rough, np.cumsum([0, *map(len, blocks[:-1])])


def pick(count: int, rng: np.random.Generator) -> int:
    """As `rng.integers(count)`, at a fifth of its cost."""
    return int(count * rng.random())
