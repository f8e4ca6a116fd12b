"""The columns that an average effect is adjusted for."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rda_core.models.data import complete
from rda_core.models.gaps import InformativeGaps
from rda_core.models.levels import CompactFeatures
from rda_core.population.tables import Covariates, scaling_of
from rda_core.protocols import Array
from rda_core.table.labels import Labels


@dataclass(frozen=True)
class Adjustment:
    """The features, with wide categories summarised, and an indicator for each informative gap.

    `completions` holds them for the training rows: once, or several times with the gaps drawn.
    """

    covariates: Covariates
    compact: CompactFeatures
    gaps: InformativeGaps
    center: Array
    scale: Array
    completions: list[Array]

    @classmethod
    def learn(cls, covariates: Covariates, labels: Labels, outcome: Array) -> Self:
        """`outcome` is 0/1 or standardised."""
        schema, rows, given = (
            covariates.schema,
            covariates.rows,
            (labels.arm, outcome, labels.weight),
        )
        completed = complete(schema, rows, labels, covariates.seed)
        compact = CompactFeatures.learn(schema, completed[0], *given)
        features = [compact.of_rows(schema, each) for each in completed]
        gaps = InformativeGaps.find(rows, features[0], *given)
        joined = [np.hstack([each, gaps.indicators(rows)]) for each in features]
        center, scale = scaling_of(joined[0])
        return cls(covariates, compact, gaps, center, scale, [(j - center) / scale for j in joined])

    def of_target(self, draws: Array) -> Array:
        """Features for a target's drawn rows (draws, rows, columns).

        Its own gaps may be new and mean nothing, so the indicators are drawn as training had them.
        """
        features = self.compact.of_rows(self.covariates.schema, draws.reshape(-1, draws.shape[2]))
        chances = self.gaps.expected(features)
        is_gap = np.random.default_rng(self.covariates.seed).random(chances.shape) < chances
        scaled = (np.hstack([features, is_gap]) - self.center) / self.scale
        return np.asarray(scaled.reshape(*draws.shape[:2], -1))

    @property
    def names(self) -> list[str]:
        schema = self.covariates.schema
        own = np.array(schema.feature_names, dtype=object)[self.compact.kept]
        gaps = [f"{schema.columns[at].name}: missing" for at in self.gaps.columns]
        summaries = [
            f"{schema.columns[at].name}: {f'log-odds of arm {arm}' if arm else 'mean outcome'}"
            for at, arm in zip(self.compact.owners[len(own) :], self.compact.arms, strict=True)
        ]
        return [*own, *summaries, *gaps]

    @property
    def owners(self) -> Array:
        """For each feature, the position of the column that it comes from."""
        return np.asarray(np.r_[self.compact.owners, self.gaps.columns])

    def columns(self, features: Array) -> tuple[str, ...]:
        """The columns that the chosen features come from."""
        owners = self.owners[features]
        return tuple(self.covariates.schema.columns[at].name for at in np.unique(owners))
