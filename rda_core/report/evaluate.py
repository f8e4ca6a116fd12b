"""`evaluate`."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rda_core.models.backbone import as_seed
from rda_core.models.policy import Policy
from rda_core.population.assignment import known_chances
from rda_core.population.confounders import named, repaired_columns, with_versions, without
from rda_core.population.groups import groups_of
from rda_core.population.predictions import Predictions, control_of, predict
from rda_core.population.scores import Scores
from rda_core.protocols import warn
from rda_core.report.evaluation import Comparison, Evaluation
from rda_core.table.cells import spelling
from rda_core.table.frames import as_frame, listing, match_names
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
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, got {alpha!r}")
    is_several, rows = isinstance(model, Mapping), {} if rows is None else rows
    models, frame = dict(model) if is_several else {None: model}, named(X)
    tables = _tables(models, X, len(frame), rows, propensity)
    own_control = _own_control(models, read_vector(treatment, "the treatment", len(frame)))
    control = own_control if control is None else control
    labels = Labels.read(X, y, treatment, control, cluster=cluster, event=event)
    _require_evidence(labels)
    known = None if propensity is None else known_chances(propensity, labels)
    groups = {name: groups_of(cells) for name, cells in _columns(by, X, frame).items()}

    others = range(1, len(labels.arms)) if treated is None else labels.arms.contrast(treated)[:1]
    found, responses = {}, {}
    for name, each in models.items():
        with _naming(name):
            found[name] = predict(each, tables[name], labels.arms, source_X, outcome)
            responses[name] = found[name].by_arm(labels.arms, others)
        if refusal := found[name].refusal:
            who = f"model {name!r}" if is_several else "the model"
            warn(f"in use, {who} refuses these rows: {refusal}; its answers are scored anyway")
    compared = tuple(arm for arm in (0, *others) if all(arm in r for r in responses.values()))
    if len(compared) < 2:
        raise ValueError("the models have no arm in common beside the control")
    arms = Arms(tuple(labels.arms.labels[arm] for arm in compared))
    policy = Policy.read(arms, cost, budget, minimise)

    covariates, notes = _covariates(frame, found.values(), [y, treatment, propensity], cluster)
    if skipped := [labels.arms.labels[arm] for arm in others if arm not in compared]:
        notes.append(f"not judged, since a model does not know it: arm {listing(skipped)}")
    if known is None:
        repairs = [repaired_columns(models[name], table) for name, table in tables.items()]
        covariates = with_versions(covariates, [*(found[name].read for name in rows), *repairs])
        if faulty := dict.fromkeys(name for repair in repairs for name in repair):
            notes.append(
                f"the rows have faults in {listing(faulty)}, so the scores adjust for the repairs "
                "too; if a fault has destroyed a confounder, every figure is biased"
            )
    scores = Scores.learn(covariates, labels, known, alpha, as_seed(random_state))
    if scores.problems:
        warn(f"the evaluation is not reliable: {'; '.join(scores.problems)}")

    results = {}
    for name, own in found.items():
        answers = np.column_stack([responses[name][arm] for arm in compared])
        rule = replace(policy, scale=own.scale)
        results[name] = Evaluation(
            scores, compared, answers, own.has_outcomes, rule, groups, own.refusal, tuple(notes)
        )
    return Comparison(results) if is_several else results[None]


def _tables(
    models: Mapping[Any, Any], X: Any, count: int, rows: Mapping[Any, Any], propensity: Any
) -> dict[Any, Any]:
    """The table that each model is asked about. All that comes by row must be in one order."""
    if not models or not count:
        raise ValueError(f"there is nothing to evaluate: {len(models)} models and {count} rows")
    if not isinstance(rows, Mapping) or any(name not in models for name in rows):
        raise ValueError("rows= must be a dict of tables, under labels from the dict of models")
    for name, table in rows.items():
        if (length := len(as_frame(table)[0])) != count:
            raise ValueError(f"X has {count} rows but rows[{name!r}] has {length}")
    versions = {f"rows[{name!r}]": table for name, table in rows.items()}
    effects = {"the effects" if n is None else f"effects {n!r}": m for n, m in models.items()}
    by_arm = propensity if isinstance(propensity, Mapping) else {}
    chances = {f"propensity[{arm!r}]": chance for arm, chance in by_arm.items()}
    check_indexes({"X": X, "propensity": propensity, **chances, **versions, **effects})
    return {name: rows.get(name, X) for name in models}


def _own_control(models: Mapping[Any, Any], treatment: pd.Series) -> Any:
    """The first control that a model names and the rows have."""
    seen, controls = set(map(spelling, treatment.unique())), []
    for name, model in models.items():
        with _naming(name):
            controls.append(control_of(model))
    return next((c for c in controls if c is not None and spelling(c) in seen), None)


def _require_evidence(labels: Labels) -> None:
    counts = np.bincount(labels.arm)
    if counts.min() < MIN_GROUP:
        raise ValueError(
            f"expected at least {MIN_GROUP} rows in each arm, but arm "
            f"{labels.arms.labels[counts.argmin()]!r} has {counts.min()}"
        )
    if not np.ptp(labels.outcome):
        raise ValueError(
            f"the outcome is {labels.outcome[0]:g} in every row, so it shows no effect"
        )


def _columns(by: Any, X: Any, frame: pd.DataFrame) -> dict[str, pd.Series]:
    """`by=` as columns. `frame` is `X` with names."""
    names = [by] if isinstance(by, str) else () if by is None else by
    if isinstance(names, list | tuple) and len(names) != len(frame):
        found = match_names([str(name) for name in names], list(frame))
        if absent := [name for name in names if str(name) not in found]:
            raise ValueError(
                f"by= names {listing(absent)}, which X lacks; pass the column itself instead"
            )
        return {str(name): frame.iloc[:, found[str(name)]] for name in names}
    check_indexes({"X": X, "by": by})
    return {name: read_vector(cells, "by", len(frame)) for name, cells in named(by).items()}


@contextmanager
def _naming(label: Any) -> Iterator[None]:
    """An error says which of several models it is about, and in `evaluate`'s own words."""
    try:
        yield
    except (ValueError, TypeError) as error:
        message = str(error).replace("runtime_X", "X").replace("cannot adapt", "cannot evaluate")
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(message if label is None else f"model {label!r}: {message}") from error


def _covariates(
    frame: pd.DataFrame, found: Iterable[Predictions], labels: list[Any], cluster: Any
) -> tuple[pd.DataFrame, list[str]]:
    """The columns to adjust for, and a note if some may be later measurements."""
    read = {name for each in found for name in each.read}
    # A site may be both the cluster and a confounder.
    is_covariate = getattr(cluster, "name", None) in read
    covariates = without(frame, labels if is_covariate else [*labels, cluster])
    unread = [name for name in covariates if name not in read]
    if len(unread) in (0, covariates.shape[1]):
        return covariates, []
    note = (
        f"the scores also adjust for {listing(unread)}, which no model reads; leave out whatever "
        "was not known before the treatment"
    )
    warn(note)
    return covariates, [note]
