"""A training file's columns in their roles, for the commands that estimate effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from rda_core.cli.output import say
from rda_core.cli.tables import covariates, find_column
from rda_core.table.cells import NO_ANSWER_WORDS, NUMBER_GAP_WORDS, spelling
from rda_core.table.io.reading import TableFile


@dataclass(frozen=True)
class Roles:
    """The options that say what each column is, as the user typed them."""

    outcome: str
    treatment: str
    event: str | None
    weights: str | None
    cluster: str | None
    columns: Sequence[str]
    exclude: Sequence[str]


@dataclass(frozen=True)
class Training:
    """`keywords` go to the estimator. `dropped` counts each arm's rows without an outcome."""

    X: pd.DataFrame
    y: pd.Series
    keywords: dict[str, Any]
    dropped: dict[str, int]

    @classmethod
    def read(cls, file: TableFile, roles: Roles, drop_missing_outcome: bool) -> Self:
        given = {
            "outcome": roles.outcome,
            "treatment": roles.treatment,
            "sample_weight": roles.weights,
            "cluster": roles.cluster,
        }
        names = {role: find_column(file.names, name) for role, name in given.items() if name}
        outcome = names.pop("outcome")
        if outcome == names["treatment"]:
            raise ValueError(f"--outcome and --treatment both name column {outcome!r}")
        table = file.read(coded=[outcome] if _is_scale(file, outcome, roles.event) else [])
        is_missing = _are_missing(table[outcome], roles.event)
        dropped = {}
        if is_missing.any():
            by_arm = is_missing.groupby(table[names["treatment"]].astype(str).fillna("no arm"))
            dropped = {arm: int(gaps.sum()) for arm, gaps in by_arm}
            counts = ", ".join(
                f"{gaps.sum():,} of {len(gaps):,} in {arm!r}" for arm, gaps in by_arm
            )
            if not drop_missing_outcome:
                raise ValueError(
                    f"the outcome is missing in {is_missing.sum():,} of {len(table):,} rows "
                    f"({counts}); --drop-missing-outcome leaves them out"
                )
            say(f"Left out {is_missing.sum():,} rows without an outcome: {counts}.")
            table = table[~is_missing]
        X = covariates(table, roles.columns, roles.exclude, [outcome, *names.values()])
        keywords = {role: table[name] for role, name in names.items()}
        if roles.event is not None:
            keywords["event"] = roles.event
        return cls(X, table[outcome], keywords, dropped)


def _is_scale(file: TableFile, outcome: str, event: str | None) -> bool:
    """Whether the outcome's codes are meant, and not their value labels: a score, or 0 and 1."""
    answers = {
        code
        for code, label in file.source.labels.get(outcome, {}).items()
        if not isinstance(code, str) and spelling(label) not in NO_ANSWER_WORDS
    }
    return event is None and (len(answers) > 2 or answers == {0, 1})


def _are_missing(outcome: pd.Series, event: str | None) -> pd.Series:
    # Beside a named event, "none" or "-" is the other outcome.
    words = NUMBER_GAP_WORDS if event is None else NO_ANSWER_WORDS - {"-"}
    texts = [] if outcome.dtype.kind in "biuf" else outcome.dropna().unique()
    return outcome.isna() | outcome.isin([text for text in texts if spelling(text) in words])
