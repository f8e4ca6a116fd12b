"""A study, split and corrupted."""

from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
import pandas as pd

from rda_core.bench.held_out import HeldOut
from rda_core.bench.selection import Bias
from rda_core.bench.study import Study
from rda_core.table.frames import listing, match_names


@dataclass(frozen=True)
class Case:
    """`runtime` has the held-out rows as they truly are, and `runtime_X` as they arrive.

    Without true effects, `held_out` has what the runtime rows' outcomes say of them.
    """

    training: Study
    runtime: Study
    runtime_X: pd.DataFrame
    context: str
    seed: int
    training_key: str
    held_out: HeldOut | None = None


def make_case(
    study: Study,
    corruption: Any,
    level: float,
    context: str,
    seed: int,
    runtime_rows: int | None = None,
    held_out: HeldOut | None = None,
) -> Case:
    training, runtime = study.split(seed, runtime_rows)
    columns = [context] if isinstance(corruption, Bias) else list(study.private or study.X.columns)
    # The whole table tells a flag from a count better than the held-out quarter would.
    arrived = corruption(study.X.copy(), level, seed, columns)
    if isinstance(corruption, Bias):
        training = _among(training, corruption.training(study.X, level, seed, columns), "training")
    runtime = _among(runtime, arrived, "runtime")
    key = joblib.hash([digest(training), context, seed])
    return Case(training, runtime, arrived.loc[runtime.X.index], context, seed, key, held_out)


def context_of(study: Study, context: str | None) -> str:
    """The context column: the one that is named, or else the first that gets corrupted."""
    names = list(study.X.columns)
    if context is None:
        return str((study.private or names)[0])
    if not (found := match_names([context], names)):
        raise ValueError(f"there is no context column {context!r}; there are {listing(names)}")
    return str(names[found[context]])


def digest(study: Study) -> str:
    """The same for equal studies, in any process."""
    table = pd.concat(
        [study.X.reset_index(), pd.DataFrame({0: study.y, 1: study.treatment})], axis=1
    )
    rows = pd.util.hash_pandas_object(table).to_numpy()
    names = repr([list(study.X.columns), study.private, study.control, study.treated])
    return str(joblib.hash([rows, study.effect, names]))


def _among(study: Study, kept: pd.DataFrame, role: str) -> Study:
    rows = np.flatnonzero(study.X.index.isin(kept.index))
    if not len(rows):
        raise ValueError(f"the corruption left no {role} row")
    return study.take(rows)
