"""How much likelier a row is under one sample than under another."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import roc_auc_score

from rda_core.profile.logistic import find_steps, fit_logistic, with_steps
from rda_core.protocols import Array
from rda_core.threads import single_threaded

_FOLDS = 3


@dataclass(frozen=True)
class Contrast:
    """Held-out log density ratios, target over source, for the rows of each sample."""

    source: Array
    target: Array

    @property
    def auc(self) -> float:
        is_target = np.r_[np.zeros(len(self.source)), np.ones(len(self.target))]
        return float(roc_auc_score(is_target, np.r_[self.source, self.target]))

    @property
    def weights(self) -> Array:
        """Weights of mean 1 that make the source resemble the target."""
        weights = np.exp(self.source - self.source.max())
        return np.asarray(weights / weights.mean())


@single_threaded()
def contrast(source: Array, target: Array) -> Contrast:
    """Tell two samples of features apart by a cross-fitted logistic model.

    The penalty is chosen by held-out loss, so that samples that are alike get even weights.
    """
    if min(len(source), len(target)) < _FOLDS:
        return Contrast(np.zeros(len(source)), np.zeros(len(target)))
    features = np.vstack([source, target]).astype(float)
    features = np.clip((features - features.mean(0)) / (features.std(0) + 1e-9), -5, 5)
    is_target = np.arange(len(features)) >= len(source)
    fold = np.arange(len(features)) % _FOLDS
    prior = np.log(len(target) / len(source))
    best = np.full(len(features), prior)
    features = with_steps(features, find_steps(features, is_target, 0.03))
    for freedom in (0.003, 0.03, 0.3):
        logits = np.empty(len(features))
        for held in range(_FOLDS):
            model = fit_logistic(features[fold != held], is_target[fold != held], freedom)
            logits[fold == held] = model.decision_function(features[fold == held])
        if _loss(logits, is_target) >= _loss(best, is_target):
            break
        best = logits
    return Contrast(best[~is_target] - prior, best[is_target] - prior)


def effective_sample_size(weights: Array) -> float:
    """Kish's: how many equally weighted rows carry as much information."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def _loss(logits: Array, is_target: Array) -> float:
    return float(np.logaddexp(0, np.where(is_target, -logits, logits)).sum())
