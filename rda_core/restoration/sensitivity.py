"""How far a model's answers depend on each column, and on each two together."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from rda_core.profile.protocol import Profile
from rda_core.protocols import Array
from rda_core.restoration.averaging import CHUNK_CELLS, Answer

_PROBED_CELLS, _PROBED_ROWS = 5_000, (60, 200)
# Pairs are probed among this many columns. Others are taken to interact as in a product.
_LEADING = 10


def probe_count(profile: Profile) -> int:
    """The rows to probe with, each of which is asked about once for each column."""
    return int(np.clip(_PROBED_CELLS // len(profile.marginals), *_PROBED_ROWS))


def moves(rows: Array, changed: Sequence[Sequence[int]], answer: Answer) -> tuple[Array, Array]:
    """The answers (rows, k) for clean rows, and how they move (changes, rows, k).

    In each change, every row takes the cells of some columns from the row before it.
    """
    answers, others, found = answer(rows), np.roll(rows, 1, axis=0), []
    size = max(CHUNK_CELLS // rows.size, 1)
    for chunk in (changed[start : start + size] for start in range(0, len(changed), size)):
        table = np.tile(rows.T[:, None], (1, len(chunk), 1))
        for at, columns in enumerate(map(list, chunk)):
            table[columns, at] = others.T[columns]
        found += list(answer(table.reshape(len(table), -1).T).reshape(len(chunk), *answers.shape))
    return answers, np.reshape(found, (-1, *answers.shape)) - answers


def variance_shares(answers: Array, moved: Array) -> Array:
    """For each change, Jansen's estimate of Sobol's total index: the largest over the answers."""
    return np.asarray(((moved**2).mean(1) / (2 * answers.var(0) + 1e-30)).max(1))


@dataclass(frozen=True)
class Interplay:
    """The `shares` of a model's variance in which each column has a part.

    `joint` has the same for each two of the `leading` columns together.
    """

    shares: Array
    leading: Array
    joint: Array

    @classmethod
    def learn(cls, profile: Profile, answer: Answer) -> Self:
        rows = profile.sample(probe_count(profile), np.random.default_rng(0))
        answers, alone = moves(rows, [[at] for at in range(rows.shape[1])], answer)
        shares = variance_shares(answers, alone)
        leading = np.sort(np.argsort(-shares, kind="stable")[:_LEADING])
        _, both = moves(rows, list(combinations(leading.tolist(), 2)), answer)
        first, second = np.triu_indices(len(leading), 1)
        joint = np.zeros((len(leading),) * 2)
        beyond_sum = both - alone[leading[first]] - alone[leading[second]]
        joint[first, second] = variance_shares(answers, beyond_sum) / 2
        return cls(shares, leading, joint)

    def biases(self, profile: Profile) -> Array:
        """Roughly how far the answers' mean moves, in their standard deviations, if two open cells
        are taken as independent: their correlation times the size of their interaction."""
        joint = np.outer(self.shares, self.shares)
        joint[np.ix_(self.leading, self.leading)] = self.joint
        ties = np.maximum(profile.associations, profile.partial_associations)
        biases = np.triu(ties * np.sqrt(joint), 1)
        # Only draws keep the flags of one category consistent.
        for at in (at for group in profile.one_hots for at in group.columns):
            biases[at, at] = np.sqrt(self.shares[at])
        # On a grid, sums are exact in any order.
        return np.asarray(np.round(biases.clip(max=1) * 4096) / 4096, dtype=np.float32)
