"""What a question compares: two arms or two doses, for all rows or for each."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from rda_core.protocols import Array
from rda_core.table.labels import Arms

DoseResponse = Literal["linear", "curved"]
# The control dose, then the treated one. A dose of several treatments is a tuple.
Doses = tuple[Any, Any]


class Pair(NamedTuple):
    """The positions of two arms. With `doses`, the arms are those doses and not the model's own."""

    arm: int
    base: int
    doses: Doses | None = None


@dataclass(frozen=True)
class Contrasts:
    """The distinct `pairs`, each row's position among them, and a factor on each row's answer."""

    pairs: list[Pair]
    pair_of_row: Array | None = None
    scale: Array | None = None

    @classmethod
    def read(cls, arms: Arms, response: DoseResponse | None, treated: Any, control: Any) -> Self:
        """`treated` and `control` are each None, one value, or one value for each row."""
        if response is not None:
            low, high = arms.labels
            treated = _as_doses(high if treated is None else treated, "treated")
            control = _as_doses(low if control is None else control, "control")
        elif not np.ndim(treated) and not np.ndim(control):
            return cls([Pair(*arms.contrast(treated, control))])
        both = [_by_row(treated), _by_row(control)]
        if len({len(each) for each in both} - {1}) > 1:
            raise ValueError(f"got {len(both[0])} treated values but {len(both[1])} controls")
        if response == "linear":
            if widths := {each.shape[1] for each in both} - {1}:
                raise ValueError(f"this model has one treatment, but got doses of {max(widths)}")
            return cls([Pair(1, 0)], scale=(both[0] - both[1]) / (float(high) - float(low)))
        count = len(both[0]) if len(both[1]) == 1 else len(both[1])
        values = [[_value(row) for row in each] * (count if len(each) == 1 else 1) for each in both]
        places: dict[tuple[Any, Any], int] = {}
        which = [places.setdefault(pair, len(places)) for pair in zip(*values, strict=True)]
        pairs = [
            Pair(*arms.contrast(arm, base))
            if response is None
            else Pair(1, 0, None if (base, arm) == arms.labels else (base, arm))
            for arm, base in places
        ]
        return cls(pairs, None if count == 1 else np.array(which, dtype=int))

    def among(self, at: Array, count: int) -> Iterator[tuple[Pair, Array]]:
        """For the rows `at` of a table of `count`: each pair, and which of them it is asked of."""
        which = np.zeros(count, dtype=int) if self.pair_of_row is None else self.pair_of_row
        _check_length(which, count)
        for pair, chosen in pd.Series(at).groupby(which[at]).indices.items():
            yield self.pairs[pair], chosen

    def scaled(self, answers: Array) -> Array:
        if self.scale is None:
            return answers
        if len(self.scale) != 1:
            _check_length(self.scale, len(answers))
        return np.asarray(answers * self.scale)


def _as_doses(given: Any, role: str) -> Array:
    try:
        doses = np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        doses = np.array(np.nan)
    if not np.isfinite(doses).all():
        raise ValueError(
            f"the treatment is continuous, so {role}= takes finite doses, got {given!r:.60}"
        )
    return doses


def _by_row(values: Any) -> Array:
    """As (rows, treatments), with one row where all rows share a value."""
    array = np.atleast_1d(values)
    return array[:, None] if array.ndim == 1 else array


def _value(row: Array) -> Any:
    cells = row.tolist()
    return cells[0] if len(cells) == 1 else tuple(cells)


def _check_length(values: Array, count: int) -> None:
    if len(values) != count:
        raise ValueError(
            f"expected one arm or dose for all rows or for each of the {count}, got {len(values)}"
        )
