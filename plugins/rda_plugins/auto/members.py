"""Fitting each kind of model, with its predictions for rows that it did not see."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from rda_core.progress import track
from rda_core.protocols import Array
from rda_core.regression.prognosis import MOST_FEATURES, Prognosis
from rda_core.regression.sample import Sample
from rda_core.regression.surface import most_related
from rda_plugins.auto.index_fit import fit_index
from rda_plugins.auto.stack import Member, predict
from rda_plugins.auto.term_search import fit_terms
from rda_plugins.auto.terms import TermModel
from rda_plugins.auto.tree_fit import fit_trees

_SCREENED_ROWS = 20_000
# A kind is given up if, on the first fold, its error is this many times the best one's.
_HOPELESS = 1.3
# From here on the folds' trees hardly differ, and they are the slowest to ask.
_STEADY_TREES_ROWS = 4_000


@dataclass(frozen=True)
class FittedKinds:
    """Each kind's `members`, and its `held_out` outcomes: (kinds, rows, arms).

    The first kind is the Gaussian process of the `prognosis`, on the features in `columns`.
    """

    members: list[tuple[Member, ...]]
    held_out: Array
    prognosis: Prognosis
    columns: Array


def fit_kinds(versions: list[Sample], fold: Array, rng: np.random.Generator) -> FittedKinds:
    """`versions` are the same rows with their gaps filled differently; folds take them in turn."""
    sample = versions[0]
    pilot = fit_terms(sample[fold != 0], rng)
    # The pilot's residuals say which rows are outliers.
    weight = sample.weights_for(sample.residuals(predict(pilot, sample.features)))
    columns = _leading_columns(sample, pilot)
    process = Prognosis.learn(sample, fold, columns, weight, rng)

    fitters: dict[str, Callable[[Sample, Array], Member]] = {
        "index": lambda rows, _: fit_index(rows, rng),
        "terms": lambda rows, _: fit_terms(rows, rng),
        "trees": partial(fit_trees, rng=rng),
    }
    members: dict[str, list[Member]] = {name: [] for name in fitters}
    held_out = {name: np.zeros((len(sample), sample.arms)) for name in fitters}
    for held in track(range(fold.max() + 1), "Fitting"):
        version, is_held = versions[held % len(versions)], fold == held
        fitting, testing = version[~is_held], version[is_held]
        for name, fitted in members.items():
            is_pilot = (name, held) == ("terms", 0)
            fitted.append(pilot if is_pilot else fitters[name](fitting, weight[~is_held]))
            held_out[name][is_held] = predict(fitted[-1], testing.features)
        if held == 0:
            outcomes = [each[is_held] for each in (process.held_out, *held_out.values())]
            is_alive = _contenders(testing, outcomes, process.tuned / len(sample))[1:]
            members = {n: members[n] for n, alive in zip(fitters, is_alive, strict=True) if alive}
    if "trees" in members and len(sample) > _STEADY_TREES_ROWS:
        del members["trees"][2:]
    outcomes = [process.held_out, *(held_out[name] for name in members)]
    kinds = [(process.model,), *map(tuple, members.values())]
    return FittedKinds(kinds, np.array(outcomes), process, columns)


def _leading_columns(sample: Sample, pilot: TermModel) -> Array:
    """The features that the pilot leans on most, and then those most in line with the outcome."""
    uses = np.bincount(pilot.factors[:, 0].astype(int), minlength=sample.features.shape[1])
    used = np.argsort(-uses, kind="stable")[: min(np.count_nonzero(uses), MOST_FEATURES // 2)]
    rest = np.setdiff1d(np.arange(len(uses)), used)
    spaced = sample[np.arange(0, len(sample), -(-len(sample) // _SCREENED_ROWS))]
    related = most_related(spaced.features[:, rest], spaced.outcome, MOST_FEATURES - len(used))
    return np.union1d(used, rest[related])


def _contenders(testing: Sample, outcomes: list[Array], flattery: float) -> Array:
    """Which kinds are not clearly far behind the best. The first has `flattery` for each row."""
    residuals = np.array([testing.residuals(each) for each in outcomes])
    losses = residuals**2 * testing.weights_for(np.median(residuals, axis=0))
    losses[0] *= 1 + 2 * flattery
    best = losses[losses.mean(1).argmin()]
    behind = losses - best
    least_clear = 2.5 * behind.std(1) / np.sqrt(len(best))
    return np.asarray(behind.mean(1) <= np.maximum((_HOPELESS - 1) * best.mean(), least_clear))
