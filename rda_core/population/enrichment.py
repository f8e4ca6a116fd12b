"""A prognosis as one more column, for outcomes that are smooth in several columns at once."""

from dataclasses import replace

import numpy as np

from rda_core.population.study import Study
from rda_core.protocols import Array
from rda_core.regression.folds import deal
from rda_core.regression.linear import spread
from rda_core.regression.process import pieces
from rda_core.regression.prognosis import MOST_FEATURES, Prognosis
from rda_core.regression.sample import Sample
from rda_core.regression.surface import most_related

_FOLDS = 5


def enriched(study: Study, owners: Array) -> tuple[Study, float]:
    """The study with a Gaussian process's held-out prognosis, if that beats its own models.

    Also the bias that is still unseen in a difference of the arms. `owners` has each feature's
    column. An outcome that shows no bend at all is left to the lines.
    """
    if not any(model.is_curved for model in study.models):
        return study, 0.0
    rows, rng = np.concatenate(study.arms), np.random.default_rng(study.seed)
    arm = np.isin(rows, study.arms[1]).astype(int)
    labels = study.outcome[rows], study.weight[rows], study.clusters_of(rows)
    sample = Sample(study.features[rows], arm, *labels, owners, 2, study.is_binary, False)
    columns = most_related(sample.features, sample.outcome, MOST_FEATURES)
    fold = deal(arm, sample.cluster, _FOLDS, rng)
    prognosis = Prognosis.learn(
        sample, fold, columns, sample.weights_for(study.residuals[rows]), rng
    )
    if prognosis.noise + prognosis.doubt > np.average(
        study.residuals[rows] ** 2, weights=prognosis.weight
    ):
        return study, 0.0

    def predicted(features: Array) -> Array:
        return np.concatenate([prognosis.model.predict(part).mean(1) for part in pieces(features)])

    own = predicted(study.features) if len(rows) < len(study.features) else np.empty(len(rows))
    own[rows] = prognosis.held_out.mean(1)
    target = predicted(study.target) if study.inside is None else own[study.inside]
    centre, scale = own.mean(), spread(own)
    own, target = (own - centre) / scale, (target - centre) / scale
    draws = np.dstack([study.draws, target.reshape(study.draws.shape[:2])])
    richer = replace(study, features=np.column_stack([study.features, own]), draws=draws)
    outcomes = prognosis.held_out.mean(1)
    bias = prognosis.unseen_bias(sample, columns, outcomes, richer.residuals[rows])
    return richer, float(bias[1] - bias[0])
