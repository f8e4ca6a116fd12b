"""One covariate, and how its cells become numbers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rda_core.protocols import Array
from rda_core.table import cells, dates
from rda_core.table.cells import Level, spelling, visible
from rda_core.table.frames import listing
from rda_core.table.measures import parse_measures

Kind = Literal["number", "flag", "category", "date"]
Coded = tuple[Array, Counter[str]]

LONG_COLUMN = 50
OTHER = "(other)"
# The ways to compare a cell with a level, from the strictest to the most forgiving.
_FORMS: tuple[Callable[[Any], str], ...] = (str, visible, spelling)
# A thousand such steps still round to their level, and each survives float32.
_RARE_STEP = 2.0**-12
# Days outside the years 1900 to 2200, such as 1900-01-01 and 9999-12-31, stand for "no date".
_REAL_DAYS = (-25_566, 84_006)


@dataclass(frozen=True)
class Distinct:
    """A column's distinct `cells`, and each row's position among them (-1 for a gap)."""

    cells: list[Any]
    positions: Array

    @classmethod
    def of(cls, objects: Any, name: str) -> Self:
        if objects.dtype.kind == "m":
            objects = objects.dt.total_seconds() / dates.SECONDS_PER_DAY
        try:
            positions, distinct = pd.factorize(objects)
        except TypeError as error:
            raise TypeError(f"column {name!r} must hold one value per cell: {error}") from None
        return cls(distinct.tolist(), positions)

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.positions + 1, minlength=len(self.cells) + 1)[1:]

    def by_row(self, values: Array) -> Array:
        """One value for each distinct cell as one for each row, with NaN for a gap."""
        return np.asarray(np.append(values, np.nan).take(self.positions))


@dataclass(frozen=True)
class Column:
    """A covariate. A number is coded as itself, a date in days, a level by its position.

    With `pooled`, the last level stands for the rare ones, whose names are not kept.
    `unit` may follow a number. `day_first` is how training wrote its dates, and a date outside
    `period` counts as its nearer end.
    """

    name: str
    kind: Kind
    levels: tuple[Level, ...] = ()
    center: float = 0.0
    scale: float = 1.0
    pooled: bool = False
    unit: str = ""
    day_first: bool | None = None
    period: tuple[float, ...] = ()

    @property
    def is_discrete(self) -> bool:
        return bool(self.levels)

    @property
    def pool_code(self) -> float:
        """The code of the rare levels, or NaN if there were too few rows of them to pool."""
        return len(self.levels) - 1 if self.pooled else np.nan

    @cached_property
    def rare(self) -> dict[Level, float]:
        """A foreign model's rare levels, with their codes. It is no field, so no file holds it.

        Each code lies just above a common level's. A profile rounds it to that level and learns
        nothing of the few rows, while `decode` gives the model the level that arrived.
        """
        # The other value of a 0/1 flag is no secret, so a loaded model knows it too.
        if self.kind == "category" and self.levels in ((0,), (1,)):
            return {type(self.levels[0])(not self.levels[0]): _RARE_STEP}
        return {}

    def hosting(self, rare: Sequence[Level], host: int) -> Self:
        """This column with `rare` levels beside the one at position `host`."""
        column = replace(self)
        vars(column)["rare"] = {level: host + _RARE_STEP * n for n, level in enumerate(rare, 1)}
        return column

    def describe(self) -> str:
        """How the column is read, in a phrase."""
        if self.kind == "date":
            order = {True: ", day first", False: ", month first", None: ""}[self.day_first]
            ends = " to ".join(f"{day:%Y-%m-%d}" for day in self.decode(np.array(self.period)))
            return f"a date{order}" + (f", from about {ends}" if ends else "")
        if self.kind == "number":
            return f"a number{f' in {self.unit}' if self.unit else ''}, mean {self.center:.4g}"
        named = listing(self.levels[: len(self.levels) - self.pooled], 5)
        return f"a {self.kind}: {named}" + (", and the rare levels as one" if self.pooled else "")

    def encode(self, series: pd.Series, unseen: float = np.nan) -> Coded:
        """Codes with NaN for gaps, and a count of the cells that are no known value.

        Those cells get the code `unseen`.
        """
        if self.kind == "date" and series.dtype.kind == "M":
            return self._in_period(dates.days_of(series)), Counter()
        if holds_numbers(series):
            return self.encode_numbers(series.to_numpy(dtype=float, na_value=np.nan), unseen)
        if self.kind == "number" and (numbers := plain_numbers(series)) is not None:
            return self.encode_numbers(numbers)
        return self.encode_objects(series, unseen)

    def encode_objects(self, objects: pd.Series | Array, unseen: float = np.nan) -> Coded:
        """`encode` for cells of any type, reading each distinct one once."""
        found = Distinct.of(objects, self.name)
        if self.is_discrete:
            codes = np.array([self._code(cell) for cell in found.cells], dtype=float)
        elif self.kind == "date":
            codes = self._in_period(dates.parse_days(found.cells, self.name, self.day_first))
        else:
            codes = self._numbers(found.cells)
        gaps = cells.GAP_WORDS if self.is_discrete else cells.NUMBER_GAP_WORDS
        unread: Counter[str] = Counter()
        for at in np.flatnonzero(np.isnan(codes)):
            if spelling(found.cells[at]) not in gaps:
                unread[str(found.cells[at]).strip()] += int(found.counts[at])
                codes[at] = unseen
        return found.by_row(codes), unread

    def exact_codes(self, objects: Array) -> Array | None:
        """The codes of a few cells, if each is NaN or a level as training spelled it."""
        codes = self._codes[0]
        try:
            return np.array([cell if cell is np.nan else codes[cell] for cell in objects.tolist()])
        except (KeyError, TypeError):
            return None

    def encode_numbers(self, values: Array, unseen: float = np.nan) -> Coded:
        """`encode` for cells that are floats already."""
        if self.kind == "date":
            return self.encode_objects(values)
        # Most flags arrive as their own codes.
        if self.levels == (0, 1) and cells.are_bits(values).all():
            return values, Counter()
        values = cells.with_true_zeros(values)
        if not self.is_discrete:
            return values, Counter()
        lows, highs, level_codes = self._numeric_codes
        at = np.searchsorted(lows, values, side="right") - 1
        codes = np.where((at > 0) & (values <= highs[at]), level_codes[at], np.nan)
        is_unseen = np.isnan(codes) & ~np.isnan(values)
        codes[is_unseen] = unseen
        return codes, Counter(f"{value:.12g}" for value in values[is_unseen])

    def decode(self, codes: Array) -> Any:
        """Cells as the user typed them. A numeric flag may lie between its two levels."""
        if self.kind == "date":
            return pd.to_datetime(np.round(codes * dates.SECONDS_PER_DAY), unit="s")
        if not self.is_discrete:
            return codes
        nearest, levels = np.round(codes).astype(int), [*self.levels, *self.rare]
        if self.rare:
            exact = pd.Index(self.rare.values()).get_indexer(codes)
            nearest = np.where(exact < 0, nearest, len(self.levels) + exact)
            if self.levels == (OTHER,):
                levels[0] = levels[1]
        is_text = any(isinstance(level, str) for level in levels)
        if self.kind == "flag" and not is_text and (nearest != codes).any():
            return np.interp(codes, [0, 1], np.array(levels, dtype=float))
        return np.array(levels, dtype=object if is_text else None)[nearest]

    def _code(self, cell: Any) -> float:
        for form, codes in zip(_FORMS, self._codes, strict=True):
            if (code := codes.get(form(cell))) is not None:
                return code
        return np.nan

    def _numbers(self, distinct: list[Any]) -> Array:
        values, units = parse_measures(distinct, self.name, abs(self.center) + self.scale)
        values[(units != "") & (units != self.unit)] = np.nan
        # Dates that arrive show that training held a spreadsheet's day numbers.
        dated = [at for at in np.flatnonzero(np.isnan(values)) if dates.is_date(distinct[at])]
        if dated and dates.are_day_numbers(self.center + self.scale * np.array([-4, 4])):
            days = dates.parse_days([distinct[at] for at in dated], self.name, None)
            values[dated] = days + dates.SPREADSHEET_1970
        return values

    def _in_period(self, days: Array) -> Array:
        if not self.period:
            return days
        return np.where(
            are_real_days(days), np.clip(days, min(self.period), max(self.period)), np.nan
        )

    @cached_property
    def _codes(self) -> list[dict[str, float]]:
        """For each of `_FORMS`, the code of each text that fits one level only."""
        tables = []
        for form in _FORMS:
            fitting = defaultdict(list)
            for code, level in [*enumerate(self.levels), *((c, r) for r, c in self.rare.items())]:
                fitting[form(level)].append(float(code))
            tables.append({text: codes[0] for text, codes in fitting.items() if len(codes) == 1})
        truths = {cells.TRUTH_WORDS.get(word): code for word, code in tables[-1].items()}
        if set(truths) == {0, 1}:
            synonyms = {word: truths[truth] for word, truth in cells.TRUTH_WORDS.items()}
            tables[-1] = synonyms | tables[-1]
        return tables

    @cached_property
    def _numeric_codes(self) -> tuple[Array, Array, Array]:
        """The levels that are numbers, as sorted intervals with their codes, after an empty one."""
        spelled = self._codes[-1]
        pairs = zip(pd.to_numeric(list(spelled), "coerce"), spelled.values(), strict=True)
        found = sorted((float(number), code) for number, code in pairs if np.isfinite(number))
        numbers, codes = np.array([(-1e300, np.nan), *found]).T
        # A level that passed through float32 is still that level.
        slack = np.where(numbers % 1 == 0, 0, 1e-6 * np.abs(numbers))
        return numbers - slack, numbers + slack, codes


def are_real_days(days: Array) -> Array:
    return (_REAL_DAYS[0] < days) & (days < _REAL_DAYS[1])


def holds_numbers(series: pd.Series) -> bool:
    return bool(series.dtype.kind in "biuf")


def plain_numbers(series: pd.Series) -> Array | None:
    """A long column of objects or text as floats in one step, if each cell is plain or a gap."""
    if len(series) < LONG_COLUMN:
        return None
    try:
        column = pa.array(series, from_pandas=True)
        if pa.types.is_temporal(column.type):
            return None
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            # Most gaps are empty cells, and most numbers need no tidying.
            with suppress(pa.ArrowInvalid):
                return _floats(column, pc.equal(column, ""))
            column = pc.ascii_trim_whitespace(column)
            is_gap = pc.is_in(pc.ascii_lower(column), pa.array(cells.NUMBER_GAP_WORDS))
            return _floats(column, is_gap)
        return np.asarray(column.cast(pa.float64()), dtype=float)
    except (pa.ArrowException, OverflowError):
        return None


def _floats(texts: pa.Array, is_gap: pa.Array) -> Array:
    if pc.any(is_gap).as_py():
        texts = pc.if_else(is_gap, None, texts)
    return np.asarray(texts.cast(pa.float64()), dtype=float)
