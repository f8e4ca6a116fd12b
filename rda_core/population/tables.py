"""A user's tables as complete, standardised matrices."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from rda_core.detection.survey import Survey, survey
from rda_core.models.data import complete
from rda_core.models.levels import column_owners
from rda_core.profile.source import Source
from rda_core.protocols import Array
from rda_core.regression.linear import spread
from rda_core.restoration.posterior import Posterior
from rda_core.table.labels import Labels
from rda_core.table.schema import Schema

_MOST_DRAWS = 16
_DRAWN_ROWS = 20_000
# A rare flag is not blown up to the size of a common one.
_LEAST_SPREAD = 0.1


@dataclass(frozen=True)
class Covariates:
    """The training table's coded rows, gaps included."""

    source: Source
    seed: int

    @classmethod
    def read(cls, X: Any, seed: int) -> Self:
        return cls(Source.read(X), seed)

    @property
    def schema(self) -> Schema:
        return self.source.schema

    @property
    def rows(self) -> Array:
        return self.source.rows

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior.of(self.source.profile, self.seed)

    @cached_property
    def owners(self) -> Array:
        """For each feature, the position of the column that it comes from."""
        return column_owners(self.schema)

    def names(self, features: Array) -> tuple[str, ...]:
        """The columns that the chosen features come from."""
        return tuple(self.schema.columns[at].name for at in np.unique(self.owners[features]))

    def features(self, rows: Array) -> Array:
        center, scale = self.scaling
        return np.asarray((self.schema.features(rows) - center) / scale)

    def completions(self, labels: Labels) -> list[Array]:
        """The features once, or several times with their gaps drawn given the labels."""
        return [self.features(rows) for rows in complete(self.schema, self.rows, labels, self.seed)]

    def filled(self) -> Array:
        """The coded rows, with one draw in each gap."""
        if not np.isnan(self.rows).any():
            return self.rows
        return self.posterior.draw_each(self.rows, np.random.default_rng(self.seed))

    def survey(self, runtime_X: Any) -> Survey:
        return survey(self.schema, self.posterior, runtime_X, self.seed)

    def restored(self, found: Survey, most: int = _MOST_DRAWS) -> Array:
        """What the runtime rows may truly be: (draws, rows, columns)."""
        rows = found.posterior.blank(found.rows)
        count = min(most, max(2, _DRAWN_ROWS // len(rows)))
        if found.posterior.is_certain(rows).all():
            count = 1
        return found.posterior.draw_each(rows, np.random.default_rng(self.seed), count)

    @cached_property
    def scaling(self) -> tuple[Array, Array]:
        return scaling_of(self.schema.features(self.rows).astype(float))


def scaling_of(features: Array) -> tuple[Array, Array]:
    """What to subtract from each feature, and what to divide it by."""
    return features.mean(0), np.maximum(spread(features), _LEAST_SPREAD)
