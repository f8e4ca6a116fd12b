"""The treatment, outcome and weights that come with a training table."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from rda_core.protocols import Array
from rda_core.table import cells
from rda_core.table.cells import Level, spelling
from rda_core.table.frames import as_frame, listing
from rda_core.table.limits import MAX_ARMS, MIN_GROUP

# Past this many distinct numbers a treatment is a dose, unless they are codes with rows to spare.
_MOST_FRACTIONS, _MOST_WHOLE_NUMBERS, _MOST_CODES = 10, 20, 50
_ROWS_PER_CODE = 20


@dataclass(frozen=True)
class Arms:
    """Treatment labels, the control first."""

    labels: tuple[Level, ...]

    def __len__(self) -> int:
        return len(self.labels)

    def index(self, label: Any) -> int:
        spellings = [spelling(known) for known in self.labels]
        if spelling(label) not in spellings:
            raise ValueError(f"unknown arm {label!r}; the arms are {listing(self.labels)}")
        return spellings.index(spelling(label))

    def contrast(self, treated: Any = None, control: Any = None) -> tuple[int, int]:
        """The positions of the two arms to compare."""
        if treated is None and len(self) > 2:
            raise ValueError(f"name the arm to compare with treated=: {listing(self.labels)}")
        base = 0 if control is None else self.index(control)
        arm = 1 - base if treated is None else self.index(treated)
        if arm == base and control is None:
            raise ValueError(f"arm {treated!r} is the control; name another, or pass control= too")
        return arm, base


@dataclass(frozen=True)
class Labels:
    """Per row: the position of its arm, its outcome, its weight (mean 1), its cluster's number."""

    arms: Arms
    arm: Array
    outcome: Array
    weight: Array
    cluster: Array | None = None

    @property
    def is_binary(self) -> bool:
        return bool(np.isin(self.outcome, (0, 1)).all())

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        treatment: Any,
        control: Any = None,
        sample_weight: Any = None,
        *,
        cluster: Any = None,
        event: Any = None,
    ) -> Self:
        """Check the labels against `X` and code them."""
        given = {"the outcome": y, "the treatment": treatment, "sample_weight": sample_weight}
        check_indexes({"X": X, **given, "cluster": cluster})
        count = len(as_frame(X)[0])
        if not count:
            raise ValueError("the training table has no rows")
        arms, arm = read_arms(read_vector(treatment, "the treatment", count), control)
        weight = np.ones(count)
        if sample_weight is not None:
            weight = read_numbers(sample_weight, "sample_weight", count)
            if (weight < 0).any():
                raise ValueError(f"sample_weight is negative in {(weight < 0).sum()} rows")
            for label, total in zip(arms.labels, np.bincount(arm, weight), strict=True):
                if total == 0:
                    raise ValueError(f"sample_weight is zero in every row of arm {label!r}")
        outcome = read_outcome(y, event, count)
        clusters = None if cluster is None else read_clusters(cluster, arms, arm)
        return cls(arms, arm, outcome, weight / weight.mean(), clusters)


def read_vector(values: Any, role: str, count: int) -> pd.Series:
    """One value per row, from any table type."""
    if values is None or isinstance(values, str):
        raise TypeError(f"{role} must be one value per row, got {values!r}")
    frame, _ = as_frame(values)
    if frame.shape[1] != 1:
        raise ValueError(f"{role} must be one column, got shape {frame.shape}")
    if len(frame) != count:
        raise ValueError(f"X has {count} rows but {role} has {len(frame)}")
    return frame.iloc[:, 0]


def read_numbers(values: Any, role: str, count: int) -> Array:
    """One finite number per row. Yes and no count as 1 and 0."""
    series = read_vector(values, role, count)
    if series.dtype.kind in "biuf":
        numbers = series.to_numpy(dtype=float, na_value=np.nan)
    else:
        positions, distinct = pd.factorize(series)
        truths = [cells.TRUTH_WORDS.get(spelling(cell), cell) for cell in distinct]
        parsed = cells.parse_numbers(truths, role)
        unread = [truths[position] for position in np.flatnonzero(np.isnan(parsed))]
        if words := [cell for cell in unread if spelling(cell) not in cells.NUMBER_GAP_WORDS]:
            hint = "; name the one to count with event=" * (
                role == "the outcome" and len(words) == 2
            )
            raise ValueError(
                f"{role} must be numbers or yes/no, but holds {listing(words, 4)}{hint}"
            )
        numbers = np.append(parsed, np.nan)[positions]
    if unknown := int((~np.isfinite(numbers)).sum()):
        raise ValueError(f"{role} is missing or infinite in {unknown} of {count} rows")
    return np.asarray(numbers)


def read_outcome(y: Any, event: Any, count: int) -> Array:
    """The outcome as numbers; with an `event`, 1 where it happened and 0 elsewhere."""
    if event is None:
        return read_numbers(y, "the outcome", count)
    codes, found = _read_levels(y, "the outcome", count)
    words = [spelling(cell) for cell in found]
    if spelling(event) not in words or len(set(words)) > 2:
        raise ValueError(
            f"event={event!r} must be one of the outcome's two values, "
            f"but it holds {listing(found)}"
        )
    return np.array([word == spelling(event) for word in words], dtype=float)[codes]


def read_clusters(cluster: Any, arms: Arms, arm: Array) -> Array:
    """Each row's cluster, numbered from 0."""
    codes, found = _read_levels(cluster, "cluster", len(arm))
    if len(found) < MIN_GROUP:
        raise ValueError(f"expected at least {MIN_GROUP} clusters, got {listing(found)}")
    for position, label in enumerate(arms.labels):
        if np.ptp(codes[arm == position]) == 0:
            raise ValueError(
                f"arm {label!r} lies in one cluster, so its effect and the cluster's are one"
            )
    return codes


def _read_levels(values: Any, role: str, count: int) -> tuple[Array, list[Any]]:
    codes, distinct = pd.factorize(read_vector(values, role, count))
    gaps = [at for at, cell in enumerate(distinct) if spelling(cell) in cells.GAP_WORDS]
    if missing := int(np.isin(codes, [-1, *gaps]).sum()):
        raise ValueError(f"{role} is missing in {missing} of {count} rows")
    return codes, distinct.tolist()


def _is_dose(series: pd.Series, distinct: Any) -> bool:
    numbers = pd.to_numeric(pd.Series(distinct[:1000], dtype=object), errors="coerce").astype(float)
    if isinstance(series.dtype, pd.CategoricalDtype) or numbers.isna().any():
        return False
    if (numbers % 1 > 0).any():
        return len(distinct) > _MOST_FRACTIONS
    are_codes = numbers.min() in (0, 1) and np.ptp(numbers) == len(distinct) - 1
    has_rows = series.value_counts().min() >= _ROWS_PER_CODE
    return len(distinct) > (_MOST_CODES if are_codes and has_rows else _MOST_WHOLE_NUMBERS)


def read_arms(series: pd.Series, control: Any) -> tuple[Arms, Array]:
    positions, distinct = pd.factorize(series)
    if _is_dose(series, distinct):
        raise ValueError(
            f"the treatment looks continuous, with {len(distinct):,} distinct values, and this "
            "needs discrete arms; group it into arms first, or, if the numbers only name "
            "unrelated arms, pass it as a category"
        )
    if len(distinct) > MAX_ARMS:
        raise ValueError(f"the treatment has {len(distinct):,} arms; the limit is {MAX_ARMS}")
    words = [spelling(cell) for cell in distinct]
    gaps = [position for position, word in enumerate(words) if word in cells.GAP_WORDS]
    if missing := int(np.isin(positions, [-1, *gaps]).sum()):
        raise ValueError(f"the treatment is missing in {missing} of {len(series)} rows")
    labels = dict(zip(words[::-1], map(cells.as_level, distinct[::-1]), strict=True))
    order = sorted(labels)
    found = Arms(tuple(labels[word] for word in order))
    if len(found) < 2:
        raise ValueError(
            f"the treatment has one arm: all {len(series)} rows are {listing(found.labels)}"
        )
    if control is None:
        is_yes_no = {cells.TRUTH_WORDS.get(word) for word in order} == {0, 1}
        if not is_yes_no and order != sorted(map(str, range(len(order)))):
            raise ValueError(f"name the control arm with control=: one of {listing(found.labels)}")
        control = next(word for word in order if cells.TRUTH_WORDS.get(word) == 0)
    order.insert(0, order.pop(found.index(control)))
    arm = np.array([order.index(word) for word in words])[positions]
    return Arms(tuple(labels[word] for word in order)), arm


def check_indexes(given: dict[str, Any]) -> None:
    indexes = [
        (role, v.index) for role, v in given.items() if isinstance(v, pd.Series | pd.DataFrame)
    ]
    for role, index in indexes[1:]:
        first_role, first = indexes[0]
        if len(index) == len(first) and not index.equals(first):
            differing = int((index.to_numpy() != first.to_numpy()).sum())
            raise ValueError(
                f"the pandas indexes of {first_role} and {role} disagree in {differing} rows; "
                "align them, or pass arrays to pair rows by position"
            )
