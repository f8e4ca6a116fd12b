"""Invariant prediction (Peters, Bühlmann and Meinshausen 2016)."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from rda_core.models.backbone import as_seed
from rda_core.population.tables import Covariates
from rda_core.progress import track
from rda_core.protocols import Array, warn
from rda_core.regression.linear import (
    Linear,
    deviance,
    expected,
    slope,
    standardised,
    with_intercept,
)
from rda_core.regression.surface import most_related
from rda_core.table.cells import GAP_WORDS, spelling
from rda_core.table.frames import as_frame, header, listing, match_names
from rda_core.table.labels import Arms, Labels, check_indexes, read_numbers, read_vector
from rda_core.threads import single_threaded

_MOST_CANDIDATES = 14
_MOST_ENVIRONMENTS = 1_000
_SCREENED_FEATURES = 500


@dataclass(frozen=True, eq=False, repr=False)
class Invariance:
    """`columns` is the set that predicts best among those whose relation to the outcome holds.

    `causal` has the columns that every such set needs. If the model is right, all of them are
    causes of the outcome, with confidence 1 - alpha. `sets` has every set tried, best first.
    """

    columns: tuple[str, ...]
    causal: tuple[str, ...]
    candidates: tuple[str, ...]
    sets: pd.DataFrame

    @property
    def found(self) -> bool:
        """Whether any set holds, the empty one included."""
        return bool(self.sets["holds"].any())

    def lines(self) -> list[str]:
        """The result in plain words."""
        tried = f"Columns tried: {', '.join(self.candidates)}"
        if not self.found:
            return ["No set of columns holds across the environments.", tried]
        best = ", ".join(self.columns) or "no column predicts better than none"
        return [
            f"Holds across the environments: {best}",
            f"Needed by every set that holds: {', '.join(self.causal) or 'none'}",
            tried,
        ]

    def __repr__(self) -> str:
        return "\n".join(self.lines())


def invariant_columns(
    X: Any,
    y: Any,
    *,
    environment: Any,
    alpha: float = 0.05,
    max_columns: int = 8,
    random_state: int | None = 0,
) -> Invariance:
    """Find the columns whose relation to the outcome is the same in every environment.

    Parameters
    ----------
    X : table
        The covariates.
    y : one value per row
        The outcome. Its relation to the columns is linear, or logistic if it is yes/no.
    environment : str, or one label per row
        Each row's environment, or the name of the column of `X` that has it.
    alpha : float
        The level at which a set of columns is rejected.
    max_columns : int
        Every subset of this many best predictors is tested.
    random_state : int or None
        Seeds the draws for gaps.

    Returns
    -------
    Invariance
        The best invariant set in `columns`, and those that every such set needs in `causal`.

    Examples
    --------
    >>> found = rda.invariant_columns(table, y, environment="hospital")
    >>> table[list(found.columns)]
    """
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, got {alpha!r}")
    if not 1 <= max_columns <= _MOST_CANDIDATES:
        raise ValueError(f"max_columns must be from 1 to {_MOST_CANDIDATES}, got {max_columns!r}")
    check_indexes({"X": X, "the outcome": y, "the environment": environment})
    if isinstance(environment, str):
        X, environment = take_column(as_frame(X)[0], environment)
    covariates = Covariates.read(X, as_seed(random_state))
    count = len(covariates.rows)
    place = number_environments(read_vector(environment, "the environment", count))
    places = Arms(tuple(range(place.max() + 1)))
    labels = Labels(places, place, read_numbers(y, "the outcome", count), np.ones(count))
    outcome = labels.outcome if labels.is_binary else standardised(labels.outcome)
    groups = [np.flatnonzero(place == at) for at in range(len(places))]
    versions, owners = covariates.completions(labels), covariates.owners
    with single_threaded():
        kept = _candidates(versions[0], owners, outcome, labels.is_binary)[:max_columns]
        subsets = [set_ for size in range(len(kept) + 1) for set_ in combinations(kept, size)]
        records = []
        for subset in track(subsets, "Testing sets of columns"):
            chosen = np.isin(owners, subset)
            tests = [_test(v[:, chosen], outcome, labels.is_binary, groups) for v in versions]
            records.append((covariates.names(chosen), *np.median(tests, axis=0)))
    sets = pd.DataFrame(records, columns=["columns", "p_value", "bic"])
    sets["holds"] = sets["p_value"] > alpha
    sets = sets.sort_values(["holds", "bic"], ascending=[False, True], ignore_index=True)
    holding = sets["columns"][sets["holds"]].tolist()
    if not holding:
        warn(
            "no set of columns holds across the environments: a cause may be missing, the "
            "relation may not be linear, or the environment may act on the outcome itself"
        )
    best = holding[0] if holding else ()
    causal = tuple(name for name in best if all(name in other for other in holding))
    return Invariance(best, causal, covariates.names(np.isin(owners, kept)), sets)


def take_column(frame: pd.DataFrame, name: str) -> tuple[pd.DataFrame, pd.Series]:
    names = header(frame)
    at = match_names([name], names).get(name)
    if at is None:
        raise ValueError(f"X has no column {name!r} for the environment; it has {listing(names)}")
    return frame.drop(columns=frame.columns[at]), frame.iloc[:, at]


def number_environments(labels: pd.Series) -> Array:
    positions, distinct = pd.factorize(labels)
    words = np.array([spelling(label) for label in distinct] + [""])[positions]
    # NA is the code of more than one place.
    if missing := int(np.isin(words, list(GAP_WORDS - {"na"})).sum()):
        raise ValueError(f"the environment is missing in {missing} of {len(labels)} rows")
    names, place = np.unique(words, return_inverse=True)
    if not 2 <= len(names) <= min(_MOST_ENVIRONMENTS, len(labels) / 5):
        raise ValueError(
            f"expected 2 to {_MOST_ENVIRONMENTS:,} environments with 5 rows each on average, "
            f"got {len(names):,} in {len(labels):,} rows"
        )
    return np.asarray(place)


def _candidates(features: Array, owners: Array, y: Array, is_binary: bool) -> list[int]:
    """Columns by their evidence, taking turns between a joint fit and each column alone.

    A joint fit overlooks a cause whose work is done by one of the outcome's own effects.
    """
    at = most_related(features, y, _SCREENED_FEATURES)
    joint = Linear.learn(with_intercept(features[:, at]), y, is_binary).significance
    alone = np.abs((y - y.mean()) @ standardised(features[:, at]))
    order = np.column_stack([np.argsort(-joint), np.argsort(-alone)]).ravel()
    return list(dict.fromkeys(owners[at[order]].tolist()))


def _test(features: Array, y: Array, is_binary: bool, groups: list[Array]) -> tuple[float, float]:
    """The p-value of one relation in every environment, and the pooled fit's BIC.

    Rao's score test compares the coefficients, and Levene's test the spread of the errors.
    """
    basis = with_intercept(features)
    scores = basis @ Linear.learn(basis, y, is_binary, shrink=False).coefficients
    residuals, weight = y - expected(scores, is_binary), slope(scores, is_binary)
    loss = deviance(scores, y, is_binary).sum()
    noise = 1 if is_binary else max(loss / max(len(y) - basis.shape[1], 1), 1e-8)
    statistic, ranks = 0.0, []
    for rows in [*groups, np.arange(len(y))]:
        part = basis[rows]
        values, vectors = np.linalg.eigh((part.T * weight[rows]) @ part)
        is_known = values > 1e-8 * values[-1]
        ranks.append(int(is_known.sum()))
        statistic += ((residuals[rows] @ part @ vectors[:, is_known]) ** 2 / values[is_known]).sum()
    p_value = stats.chi2.sf(statistic / noise, max(sum(ranks[:-1]) - ranks[-1], 1))
    if not is_binary and noise > 1e-8:
        spreads = stats.levene(*(residuals[rows] for rows in groups)).pvalue
        p_value = min(1, 2 * np.fmin(p_value, spreads))
    fit = 2 * loss if is_binary else len(y) * np.log(noise)
    return float(p_value), float(fit + ranks[-1] * np.log(len(y)))
