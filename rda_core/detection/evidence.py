"""The one test, which weighs any fault against a truthful shift.

If the population was selected on other columns, `p(cell | rest of row)` is as in training. If it
was selected on this column, `p(rest of row | cell)` is. A fault has to make the rows likelier than
the values as sent do under both accounts, by more than the profile's own errors explain.

Each figure has two versions, along its first axis: for the training population, and for one that
has moved.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rda_core.faults.base import Proposal
from rda_core.protocols import Array

RATES = np.r_[np.geomspace(0.004, 0.45, 18), 0.55, 0.65, 0.75, 0.85, 0.92, 0.97, 0.99, 1]
# The log Bayes factor of a rate that a fault cannot have.
RULED_OUT = -1e12
# A column's chance of having been selected on.
_SELECTED = np.array([0.03, 0.4])
# In nats for each row: the most that a shift in one column alone counts against most faults.
_MOST_UNFOLLOWED = np.array([0.3, 0.5])
# The same: what a fault in most rows must gain beyond that shift, if it looks like one.
_ANOTHER_SITE = 0.05


def truthful(selection: float) -> Array:
    """The log likelihood of cells alone, selected on or not, over that of no change."""
    return np.asarray(np.logaddexp(np.log1p(-_SELECTED), np.log(_SELECTED) + selection))


class Likelihood(NamedTuple):
    """The density of each row's cells, `given` the rest of the row and `alone`."""

    given: Array
    alone: Array


class Allowance(NamedTuple):
    """What the truthful accounts may put down to the profile's errors.

    Attributes
    ----------
    untied
        The share of true rows in which the profile's ties may fail.
    roughness
        In nats for each row: what a fault may gain from the profile's sampling error.
    lumpiness
        The same, from foretelling values that were just as common in training.
    strain
        The same, from its being used far from the training population.
    """

    untied: Array
    roughness: float
    lumpiness: float
    strain: Array


@dataclass(frozen=True)
class Evidence:
    """Log Bayes factors for a proposal at each of the `RATES`.

    Attributes
    ----------
    lead
        Against the better truthful account.
    lenient
        The same, with half the allowance for a population that has moved.
    unshifted
        The same, with no such allowance, nor any for a shift in this column alone.
    given, alone
        Against no change, for the cells given their rows and alone.
    """

    proposal: Proposal
    lead: Array
    lenient: Array
    unshifted: Array
    given: Array
    alone: Array


@dataclass(frozen=True)
class Trial:
    """Some cells, as the truthful accounts see them.

    Attributes
    ----------
    true
        Their likelihood as they were sent.
    weight
        What a row counts for. The profile's own sampling error makes it less than 1.
    selection
        From `selection_gain`.
    unfollowed
        From `unfollowed_gain`: a new site may differ in this column alone, which looks like a
        fault to both accounts.
    is_far
        Whether most cells lie further out than any other population would.
    """

    true: Likelihood
    weight: float
    selection: float
    unfollowed: Array
    allowance: Allowance
    is_far: bool

    def weigh(self, proposal: Proposal, false: Likelihood, grid: Array | None = None) -> Evidence:
        """`grid` has the odds from lying on or off the grid: (true or false, rates, rows)."""
        given, alone = self._gains(proposal, false, grid)
        rows = self.weight * len(self.true.alone)
        cost = proposal.cost + self.allowance.roughness * rows
        # The rows decide the rate, and the test is taken there.
        at = given.argmax(1)
        # Selection can give a column any shape, but a fault that foretells the shape is simpler.
        foretold = np.maximum(
            alone[at] - truthful(self.selection) - self.allowance.lumpiness * rows, 0
        )
        is_like_shift = (RATES[at] >= 0.5) & proposal.mimics_shift & (not self.is_far)
        credit = foretold * ~is_like_shift
        unfollowed = np.minimum(self.unfollowed, _MOST_UNFOLLOWED * rows)
        unfollowed = np.where(is_like_shift, 2 * self.unfollowed + _ANOTHER_SITE * rows, unfollowed)

        def lead(credit: Array, allowed: float) -> Array:
            shortfall = np.maximum(alone[at] - credit + allowed * unfollowed, 0)
            return np.asarray(
                given - cost - (shortfall + allowed * self.allowance.strain * rows)[:, None]
            )

        return Evidence(
            proposal,
            lead(credit, 1),
            lead(foretold, 0.5),
            lead(foretold, 0),
            given - cost,
            alone - cost,
        )

    def _gains(
        self, proposal: Proposal, false: Likelihood, grid: Array | None
    ) -> tuple[Array, Array]:
        """The log likelihood ratios at each rate: of the cells given their rows, and alone."""
        lows, highs = zip(proposal.rates, proposal.fault.rates, strict=True)
        is_possible = (max(lows) <= RATES) & (min(highs) >= RATES)
        rates = np.minimum(RATES[is_possible, None], 1 - 1e-4).astype(np.float32)
        # Each side may have its ties fail in as many rows as suits it, up to the allowance.
        same, moved = self.allowance.untied
        untied = np.array([[0], [same], [moved / 3], [moved], [1]])
        as_true, as_false = (
            np.minimum(
                ((1 - untied) * own.given + untied * own.alone) / self.true.alone, 1e30
            ).astype(np.float32)
            for own in (self.true, false)
        )
        if grid is None:
            mixed = np.hstack([1 - rates, rates]) @ np.stack([as_true, as_false], axis=1)
        else:
            true_part, false_part = np.array([1 - rates, rates]) * grid[:, is_possible]
            mixed = true_part * as_true[:, None] + false_part * as_false[:, None]
        mixed, as_sent = np.log(mixed, out=mixed).sum(2), np.log(as_true).sum(1)
        gains = np.full((3, len(RATES)), RULED_OUT)
        for at, options in enumerate((slice(2), slice(4), slice(4, None))):
            gains[at, is_possible] = self.weight * (mixed[options].max(0) - as_sent[options].max())
        return gains[:2], gains[2]
