"""What detection and restoration ask of a model of true rows."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from rda_core.profile.distributions import Histogram
from rda_core.profile.marginals import Marginal
from rda_core.profile.one_hot import OneHot
from rda_core.protocols import Array


class Doubts(Protocol):
    """Which present cells may be false, and what each of them still says."""

    def doubted(self, rows: Array) -> Array:
        """Which cells cannot be taken as they are."""

    def moments(self, column: int, cells: Array, prior: Histogram) -> tuple[Array, Array]:
        """The mean and variance (rows, k) of the true scores, given the cells and a prior."""


class OpenCells(NamedTuple):
    """One column's missing or doubted cells in some `rows`.

    Each one's prior, given the rest of its row, is the one of the `priors` that `which` names.
    `deviations` (draws, rows) are standard normal, and correlated between a row's cells.
    """

    column: int
    rows: Array
    priors: Histogram
    which: Array
    deviations: Array | None


class Profile(Protocol):
    """A joint model of `count` training rows that holds none of them. Rows are coded."""

    @property
    def marginals(self) -> Sequence[Marginal]: ...

    @property
    def count(self) -> int: ...

    @property
    def missing_rates(self) -> Array: ...

    @property
    def one_hots(self) -> Sequence[OneHot]: ...

    @property
    def associations(self) -> Array:
        """How closely each two columns are tied, from 0 to 1."""

    @property
    def partial_associations(self) -> Array:
        """The same, given all other columns."""

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Synthetic training rows."""

    def conditionals(
        self, rows: Array, columns: Iterable[int], doubts: Doubts | None = None
    ) -> Iterator[tuple[int, Histogram]]:
        """Each of these columns, in any order, with its distribution given each row's others."""

    def open_cells(
        self,
        rows: Array,
        columns: Collection[int],
        doubts: Doubts,
        draws: int,
        randomness: int | np.random.Generator,
    ) -> Iterator[OpenCells]:
        """Each cell of these columns that is not known.

        Under a seed, all rows share their random numbers. With no `draws` there are no deviations.
        """


def joint_density(
    profile: Profile, rows: Array, columns: Sequence[int], doubts: Doubts | None = None
) -> Array:
    """The density of each row's present cells in `columns`, given its others."""
    density, rows = np.ones(len(rows)), rows.copy()
    for column in columns:
        ((_, given),) = profile.conditionals(rows, [column], doubts)
        density *= np.where(np.isnan(rows[:, column]), 1, given.density(rows[:, column]))
        rows[:, column] = np.nan
    return density


def density_alone(profile: Profile, cells: Array, columns: Sequence[int]) -> Array:
    """The density of the `cells` (rows, columns) in rows of which nothing else is known."""
    rows = np.full((len(cells), len(profile.marginals)), np.nan)
    rows[:, columns] = cells
    return joint_density(profile, rows, columns)
