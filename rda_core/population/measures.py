"""How well predicted effects agree with doubly robust scores, whose mean is the true effect."""

from collections.abc import Iterator, Sequence

import numpy as np

from rda_core.population.influence import Statistic
from rda_core.protocols import Array
from rda_core.table.limits import MIN_GROUP

# The Qini area is a sum over these quantiles of the predictions, as in econml's `DRTester`.
_QUANTILES, _STEP = np.linspace(0.05, 0.95, 49, endpoint=False, retstep=True)


def calibration(predicted: Sequence[Array], scores: Sequence[Array]) -> Statistic:
    """The slope of scores on predictions, with an intercept for each arm.

    It is NaN where hardly any row's prediction differs, since those few would fit it exactly.
    """
    x, y = (np.array([each - each.mean() for each in side]) for side in (predicted, scores))
    if all(len(each) - np.unique_counts(each).counts.max() < MIN_GROUP for each in x):
        return Statistic(np.nan, np.full(x.shape[1], np.nan))
    squares = (x**2).sum(0)
    slope = (x * y).sum() / squares.sum()
    # A far-out prediction pulls the line to itself, so each row is judged as if left out.
    others = np.maximum(squares.sum() - squares, squares.sum() / len(squares))
    return Statistic(float(slope), (x * (y - slope * x)).sum(0) / others)


def gain(predicted: Array, scores: Array) -> Statistic:
    """The drop in squared error from the best constant. The scores' own noise cancels."""
    return Statistic.mean((scores - scores.mean()) ** 2 - (scores - predicted) ** 2)


class Ranking:
    """Rows from the highest prediction down. Ties count as if they came in random order."""

    def __init__(self, predicted: Array) -> None:
        _, self._tie, self._sizes = np.unique(-predicted, return_inverse=True, return_counts=True)
        self._ahead = self._sizes.cumsum() - self._sizes

    def qini(self, scores: Array) -> Statistic:
        """The area under `curve`, for shares from 5% to 95%."""
        count, centred = len(scores), scores - scores.mean()
        if len(self._sizes) == 1:
            return Statistic(0.0, np.zeros(count))
        # For each place in the ranking, the part of the area in which that place is treated.
        ends = count - np.ceil(_QUANTILES * (count - 1))[::-1]
        passed = np.searchsorted(ends, np.arange(count), side="right")
        weight = self._over_ties(_STEP * (len(ends) - passed))[self._tie]
        area = Statistic.mean(centred * (weight - weight.mean()))
        # Each row also pushes those behind it back a place, which costs them some weight.
        is_inside = (passed > 0) & (passed < len(ends))
        lost = np.bincount(self._tie, centred) * self._over_ties(is_inside * 1.0) / count
        pushing = (lost / 2 - lost[::-1].cumsum()[::-1])[self._tie]
        return Statistic(area.value, area.influence + Statistic.mean(pushing).influence)

    def curve(self, scores: Array, shares: Array) -> Iterator[Statistic]:
        """The gain per row from treating each share from the top, over as many at random."""
        centred = scores - scores.mean()
        for share in shares:
            treated = np.clip((share * len(scores) - self._ahead) / self._sizes, 0, 1)
            yield Statistic.mean(centred * (treated[self._tie] - share))

    def _over_ties(self, by_place: Array) -> Array:
        return np.asarray(np.add.reduceat(by_place, self._ahead) / self._sizes)
