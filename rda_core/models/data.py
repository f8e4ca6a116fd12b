"""What a backbone learns from: complete rows, arms and a scaled outcome."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rda_core.models.clusters import repeated_rows
from rda_core.models.leaks import refuse_leaks
from rda_core.profile.learning import learn_profile
from rda_core.profile.source import Source
from rda_core.protocols import Array
from rda_core.restoration.posterior import Posterior
from rda_core.table.column import Column
from rda_core.table.labels import Labels
from rda_core.table.schema import Schema
from rda_core.threads import single_threaded

COMPLETIONS = 4
_ROWS_FOR_OWN_PROFILE = 100


@dataclass(frozen=True)
class Shape:
    """All that is needed to build a network before its weights are known."""

    features: int
    arms: int
    is_binary: bool
    # Which features are flags (at -0.5 or 0.5) or category indicators (0 or 1).
    is_discrete: tuple[bool, ...]


@dataclass(frozen=True)
class TrainingData:
    """`arm` counts from the control at 0. `outcome` is 0/1 or standardised; `weight` has mean 1.

    `completions` holds the coded rows once, or several times with their gaps filled by different
    draws. A backbone should average over them; `features` is the first, as a model input.
    `cluster` numbers the groups of rows that are not independent, if there are any. A backbone
    that holds rows out should keep each group together.
    """

    schema: Schema
    completions: tuple[Array, ...]
    arm: Array
    outcome: Array
    weight: Array
    shape: Shape
    seed: int
    cluster: Array | None = None

    @property
    def features(self) -> Array:
        return self.all_features[0]

    @cached_property
    def all_features(self) -> list[Array]:
        return [self.schema.features(rows) for rows in self.completions]


def read_study(X: Any, labels: Labels, is_kept: bool = False) -> tuple[Source, Labels]:
    """The covariates, checked for leaks, and the labels, with repeated rows as clusters.

    With `is_kept`, the schema goes into a model, and so describes no group of few clusters.
    """
    source = Source.read(X, cluster=labels.cluster if is_kept else None)
    refuse_leaks(source.schema, source.rows, labels)
    person = repeated_rows(source.rows) if labels.cluster is None else None
    # Cross-fitting within an arm needs two of its people.
    if person is not None and all(np.ptp(person[labels.arm == a]) for a in range(len(labels.arms))):
        labels = replace(labels, cluster=person)
        source = Source.read(X, cluster=person) if is_kept else source
    return source, labels


def shape_of(schema: Schema, arms: int, is_binary: bool) -> Shape:
    is_discrete = [
        column.is_discrete
        for column, span in zip(schema.columns, schema.spans, strict=True)
        for _ in range(span.start, span.stop)
    ]
    return Shape(schema.width, arms, is_binary, tuple(is_discrete))


@single_threaded()
def complete(schema: Schema, rows: Array, labels: Labels, seed: int) -> tuple[Array, ...]:
    """Draw the missing cells given the rest of the row, its arm and its outcome.

    Leaving the labels out would weaken every relation between a gappy column and the outcome.
    """
    if not np.isnan(rows).any():
        return (rows,)
    rng, counts = np.random.default_rng(seed), np.bincount(labels.arm)
    completions = np.repeat(rows[None], COMPLETIONS, axis=0)
    # An arm with enough rows has its own profile, since the outcome's relations differ by arm.
    is_alone = (counts >= _ROWS_FOR_OWN_PROFILE)[labels.arm]
    groups = [(labels.arm == arm,) * 2 for arm in np.unique(labels.arm[is_alone])]
    outcome = Column("outcome", "number")
    columns = [*schema.columns, outcome, Column("arm", "category", labels.arms.labels)]
    joined = np.column_stack([rows, labels.outcome, labels.arm])
    for learned, filled in [*groups, (np.ones(len(rows), dtype=bool), ~is_alone)]:
        if np.isnan(rows[filled]).any():
            # A column that this arm never shows can only come from the other arms.
            is_blind = np.isnan(rows[learned]).all(0).any()
            profile = learn_profile(columns, joined if is_blind else joined[learned])
            posterior = Posterior.of(profile, seed)
            completions[:, filled] = posterior.draw_each(joined[filled], rng, COMPLETIONS)[..., :-2]
    return tuple(completions)
