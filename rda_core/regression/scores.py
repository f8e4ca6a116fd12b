"""Features as normal scores, so that a skewed column's bulk is not squeezed into a corner."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from rda_core.protocols import Array
from rda_core.regression.broken_line import BrokenLine
from rda_core.table.limits import MIN_GROUP

_KNOTS = 24


@dataclass(frozen=True)
class NormalScores:
    """For each feature in `columns`, a broken line through `knots` and their `heights`.

    A feature with no knots is a flag or an indicator, and stays as it is.
    """

    columns: Array
    knots: tuple[Array, ...]
    heights: tuple[Array, ...]

    @classmethod
    def learn(cls, features: Array, columns: Array, cluster: Array | None) -> Self:
        """Each knot is the mean of a run of rows, so that it is no one's own value."""
        knots, heights = [], []
        for values in features.T[columns].astype(float):
            # A value that a cluster repeats counts once.
            values = np.sort(values) if cluster is None else np.unique(values + 1j * cluster).real
            starts = _run_starts(len(values))
            sizes, scores = (
                np.diff(starts, append=len(values)),
                ndtri(rankdata(values) / (len(values) + 1)),
            )
            means, levels = (np.add.reduceat(each, starts) / sizes for each in (values, scores))
            is_new = np.diff(means, prepend=-np.inf) > 1e-6
            is_new &= np.count_nonzero(np.diff(values)) > 1
            knots.append(means[is_new].astype(np.float32))
            heights.append(levels[is_new].astype(np.float32))
        return cls(columns, tuple(knots), tuple(heights))

    def __call__(self, features: Array) -> Array:
        scores = np.array(features.T[self.columns], dtype=np.float32)
        for at, line in self._lines.items():
            scores[at] = line(scores[at])
        return scores.T

    @cached_property
    def _lines(self) -> dict[int, BrokenLine]:
        lines = map(BrokenLine, self.knots, self.heights)
        return {at: line for at, line in enumerate(lines) if len(line.knots)}

    def only(self, at: Array) -> "NormalScores":
        knots, heights = (tuple(each[i] for i in at) for each in (self.knots, self.heights))
        return NormalScores(self.columns[at], knots, heights)


def _run_starts(count: int) -> Array:
    """Runs of `MIN_GROUP` rows or more, shortest in the tails, where the scores bend most."""
    groups = max(count // MIN_GROUP, 1)
    starts = groups * np.sin(np.linspace(0, np.pi / 2, _KNOTS, endpoint=False)) ** 2
    return np.asarray(np.unique(starts.astype(int)) * MIN_GROUP)
