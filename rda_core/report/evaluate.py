"""`evaluate`."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from rda_core.models.backbone import as_seed
from rda_core.models.fitted import FittedModel
from rda_core.models.policy import Policy
from rda_core.population.assignment import known_chances
from rda_core.population.groups import groups_of
from rda_core.population.predictions import Predictions, predict
from rda_core.population.scores import Scores
from rda_core.protocols import Array, warn
from rda_core.report.evaluation import Comparison, Evaluation
from rda_core.table.cells import spelling
from rda_core.table.frames import as_frame, header, listing, match_names
from rda_core.table.labels import Arms, Labels, check_indexes, read_vector
from rda_core.table.limits import MIN_GROUP


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    *,
    treatment: Any,
    propensity: Any = None,
    cluster: Any = None,
    control: Any = None,
    treated: Any = None,
    event: Any = None,
    by: Any = (),
    cost: Any = 0,
    budget: float | None = None,
    minimise: bool = False,
    rows: Mapping[Any, Any] | None = None,
    source_X: Any = None,
    outcome: Any = None,
    alpha: float = 0.05,
    random_state: int | None = 0,
) -> Any:
    """Judge a model, or compare several, against the outcomes of rows that none was fitted on.

    Parameters
    ----------
    model : model, or dict of models by label
        Any model that `adapt` takes, an adapted one, or effects that were computed beforehand. A
        model that would refuse the rows is scored on its answers all the same, with a warning.
    X : table
        The covariates, all known before the treatment. They may have gaps and faults.
    y, treatment : one value per row
        The outcome, a number or yes/no, and each row's arm.
    propensity : number, column, dict or table, optional
        The known chance of each arm but the control; or by arm, a number or a column for each.
        By default it is cross-fitted, which needs every confounder in `X`.
    cluster : one label per row, optional
        Groups of rows that are not independent.
    control, treated : label, optional
        By default, the model's control is compared with each other arm.
    event : label, optional
        For an outcome of two words, the one that counts as 1.
    by : name, list of names, Series or table
        Columns by which to compare predicted with observed effects. A name is one of `X`'s.
    cost, budget, minimise
        The policy to value, as for `recommend`.
    rows : dict of tables by label, optional
        For some of the models, another version of the rows of `X`, in the same order.
    source_X, outcome : optional
        For a model fitted elsewhere, as for `adapt`.
    alpha : float, default 0.05
        The chance that an interval misses.
    random_state : int or None, default 0
        Seeds the folds.

    Returns
    -------
    Evaluation
        `calibration`, `qini` and `gain`, each with `value`, `low` and `high`; `policy`, and tables
        of predicted against observed. For a dict, a `Comparison`, which holds one for each label
        and gives the `difference` of any two.

    Raises
    ------
    ValueError
        If the labels do not fit `X` or the model, or a covariate gives away the treatment or the
        outcome.

    Examples
    --------
    >>> rda.evaluate(model, X, y, treatment=t, propensity=0.5).qini.low
    >>> both = rda.evaluate({"before": model, "after": adapted}, X, y, treatment=t)
    >>> both.difference("after", "before").gain
    """
    is_several = isinstance(model, Mapping)
    models = dict(model) if is_several else {None: model}
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, got {alpha!r}")
    tables = _tables(models, X, rows or {}, propensity)
    frame = _named(X)
    control = _own_control(models.values(), treatment, len(frame)) if control is None else control
    labels = Labels.read(X, y, treatment, control, cluster=cluster, event=event)
    _require_rows(labels)
    known = None if propensity is None else known_chances(propensity, labels)
    groups = {name: groups_of(cells) for name, cells in _columns(by, X).items()}
    others = range(1, len(labels.arms)) if treated is None else labels.arms.contrast(treated)[:1]
    found, responses = {}, {}
    for name, each in models.items():
        with _naming(name):
            found[name] = predict(each, tables[name], labels.arms, source_X, outcome)
            responses[name] = found[name].by_arm(labels.arms, others)
    compared = tuple(arm for arm in (0, *others) if all(arm in r for r in responses.values()))
    if len(compared) < 2:
        raise ValueError("the models have no arm in common beside the control")
    arms = Arms(tuple(labels.arms.labels[arm] for arm in compared))
    policy = Policy.read(arms, cost, budget, minimise)

    roles = [getattr(column, "name", None) for column in (y, treatment, cluster, propensity)]
    covariates = frame.drop(columns=[str(role) for role in roles if role], errors="ignore")
    notes = [*_unread(covariates, found.values())]
    if known is None:
        notes += _lost_confounders(found.values())
        covariates = _with_other_versions(covariates, found, rows or {})
    if skipped := [labels.arms.labels[arm] for arm in others if arm not in compared]:
        notes.append(f"Not judged, since a model does not know it: {listing(skipped)}.")
    scores = Scores.learn(covariates, labels, known, alpha, as_seed(random_state))
    if scores.problems:
        warn(f"the evaluation is not reliable: {'; '.join(scores.problems)}")

    results = {}
    for name, own in found.items():
        if own.refusal:
            who = f"model {name!r}" if is_several else "the model"
            warn(f"in use, {who} refuses these rows: {own.refusal}; its answers are scored anyway")
        answers = np.column_stack([responses[name][arm] for arm in compared])
        results[name] = Evaluation(
            scores, compared, answers, own.has_outcomes, policy, groups, own.refusal, tuple(notes)
        )
    return Comparison(results) if is_several else results[None]


def _tables(
    models: Mapping[Any, Any], X: Any, rows: Mapping[Any, Any], propensity: Any
) -> dict[Any, Any]:
    """The table that each model is asked about. All that comes by row must be in one order."""
    count = len(as_frame(X)[0])
    if not models or not count:
        raise ValueError(f"there is nothing to evaluate: {len(models)} models and {count} rows")
    if not isinstance(rows, Mapping) or any(name not in models for name in rows):
        raise ValueError("rows= must be a dict of tables, under labels from the dict of models")
    for name, table in rows.items():
        if (length := len(as_frame(table)[0])) != count:
            raise ValueError(f"X has {count} rows but rows[{name!r}] has {length}")
    versions = {f"rows[{name!r}]": table for name, table in rows.items()}
    effects = {"the effects" if n is None else f"effects {n!r}": m for n, m in models.items()}
    check_indexes({"X": X, "propensity": propensity, **versions, **effects})
    return {name: rows.get(name, X) for name in models}


def _named(table: Any) -> pd.DataFrame:
    """With text for column names, as a schema gives them, and rows numbered from 0."""
    frame, is_named = as_frame(table)
    names = header(frame) if is_named else [f"x{at}" for at in range(frame.shape[1])]
    return frame.set_axis(names, axis=1).reset_index(drop=True)


def _own_control(models: Iterable[Any], treatment: Any, count: int) -> Any:
    """The first control that a model names and the rows have."""
    seen = set(map(spelling, read_vector(treatment, "the treatment", count).unique()))
    fitted = [model for model in models if isinstance(model, FittedModel)]
    for model in fitted:
        model.check_fitted()
    controls = (model.arms_.labels[0] for model in fitted)
    return next((label for label in controls if spelling(label) in seen), None)


def _require_rows(labels: Labels) -> None:
    counts = np.bincount(labels.arm)
    if counts.min() < MIN_GROUP:
        raise ValueError(
            f"expected at least {MIN_GROUP} rows in each arm, but arm "
            f"{labels.arms.labels[counts.argmin()]!r} has {counts.min()}"
        )


def _columns(by: Any, X: Any) -> dict[str, pd.Series]:
    """`by=` as columns."""
    frame = _named(X)
    names = [by] if isinstance(by, str) else by
    if isinstance(names, list | tuple) and len(names) != len(frame):
        found = match_names([str(name) for name in names], list(frame))
        if absent := [name for name in names if str(name) not in found]:
            raise ValueError(
                f"by= names {listing(absent)}, which X lacks; pass the column itself instead"
            )
        return {str(name): frame.iloc[:, found[str(name)]] for name in names}
    check_indexes({"X": X, "by": by})
    return {name: read_vector(cells, "by", len(frame)) for name, cells in _named(by).items()}


@contextmanager
def _naming(label: Any) -> Iterator[None]:
    """An error says which of several models it is about, and in `evaluate`'s own words."""
    try:
        yield
    except (ValueError, TypeError) as error:
        message = str(error).replace("runtime_X", "X").replace("cannot adapt", "cannot evaluate")
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(message if label is None else f"model {label!r}: {message}") from error


def _with_other_versions(
    covariates: pd.DataFrame, found: Mapping[Any, Predictions], rows: Mapping[Any, Any]
) -> pd.DataFrame:
    """A false confounder biases a fitted propensity, so every truer version of it is offered too."""
    versions = [found[name].read for name in rows] + [each.repaired for each in found.values()]
    columns: dict[str, Array] = {}
    for number, version in enumerate(versions, 2):
        for name, cells in _named(version).items():
            if name not in covariates or not cells.equals(covariates[name]):
                columns[f"{name} (version {number})"] = cells
    return covariates.assign(**columns)


def _unread(covariates: pd.DataFrame, found: Iterable[Predictions]) -> Iterator[str]:
    read = {str(name) for each in found for name in each.read}
    unread = [name for name in covariates if name not in read]
    if unread and len(unread) < covariates.shape[1]:
        yield (
            f"The scores also adjust for {listing(unread)}, which no model reads. Leave out "
            "whatever was not known before the treatment."
        )


def _lost_confounders(found: Iterable[Predictions]) -> Iterator[str]:
    if faulty := dict.fromkeys(name for each in found for name in each.repaired):
        yield (
            f"The propensity is fitted to rows with faults in {listing(faulty)}, and to their "
            "repairs. If a fault has destroyed a confounder, every figure is biased."
        )
