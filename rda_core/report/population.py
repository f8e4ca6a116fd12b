"""How the people behind the runtime rows compare with those of training."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from rda_core.models.summary import Propensity
from rda_core.profile.density_ratio import contrast, effective_sample_size
from rda_core.protocols import Array
from rda_core.restoration.posterior import Posterior
from rda_core.table.schema import Schema

ROWS = 2_000
# A row overlaps if each arm's chance is at least this share of the arm's overall share.
_LEAST_RELATIVE_CHANCE = 0.1


@dataclass(frozen=True)
class Training:
    """Coded `rows` of training, or rows like them, and each one's chance of each arm."""

    schema: Schema
    posterior: Posterior
    rows: Array
    propensity: Propensity | None

    @classmethod
    def of(
        cls,
        schema: Schema,
        posterior: Posterior,
        propensity: Propensity | None,
        rows: Array | None = None,
    ) -> Self:
        """Without `rows`, some drawn from the profile stand in."""
        profile, rng = posterior.profile, np.random.default_rng(posterior.seed)
        if rows is None:
            rows = profile.sample(int(np.clip(profile.count, 100, ROWS)), rng)
        return cls(
            schema, Posterior.of(profile), rows[rng.permutation(len(rows))[:ROWS]], propensity
        )

    def overlap(self, restored: Array) -> float:
        if self.propensity is None:
            return float("nan")
        chances = self.propensity.chances(self.schema.features(restored))
        return float((chances >= self._least_chances).all(1).mean())

    def non_iid_index(self, sent: Array) -> float:
        arrived = self.schema.features(self.posterior.blank(sent))
        spread = np.linalg.norm(np.vstack([self._features, arrived]).std(0))
        return float(np.linalg.norm(self._features.mean(0) - arrived.mean(0)) / (spread or 1))

    def auc(self, sent: Array) -> float:
        """The classifier sees the rows as they arrived, gaps included."""
        return contrast(*(np.hstack([self._scores(r), np.isnan(r)]) for r in (self.rows, sent))).auc

    def effective_sample_size(self, restored: Array) -> float:
        weights = contrast(self._scores(self._complete), self._scores(restored)).weights
        return effective_sample_size(weights) / len(self.rows) * self.posterior.profile.count

    def _scores(self, rows: Array) -> Array:
        """Skewed columns are evened out, and squares let a linear model see a change of spread."""
        marginals = self.posterior.profile.marginals
        scores = np.nan_to_num(
            np.hstack([m.score(c) for m, c in zip(marginals, rows.T, strict=True)])
        )
        is_number = np.repeat(
            [not c.is_discrete for c in self.schema.columns], [m.size for m in marginals]
        )
        return np.hstack([scores, np.minimum(scores[:, is_number] ** 2, 16)])

    @cached_property
    def _complete(self) -> Array:
        return self.posterior.draw_each(self.rows, np.random.default_rng(0))

    @cached_property
    def _features(self) -> Array:
        return self.schema.features(self._complete)

    @cached_property
    def _least_chances(self) -> Array:
        assert self.propensity is not None
        return np.asarray(_LEAST_RELATIVE_CHANCE * self.propensity.chances(self._features).mean(0))
