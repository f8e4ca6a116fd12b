"""Dates, however they were typed, as days since 1970."""

import datetime
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rda_core.protocols import Array
from rda_core.table.cells import visible

SECONDS_PER_DAY = 86_400

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)([T ,].*)?")
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){{1,2}}"
    rf"|\d\d?[-/. ]*{_MONTH}[-/, ]*(\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}})([t ,:].*)?"
    rf"|(19|20)\d\d-(0\d|1[0-2])|{_MONTH}[- ]\d{{4}}",
    re.IGNORECASE,
)
# A two-digit year below this is in this century, as in Excel.
_CENTURY_TURN = 50
SPREADSHEET_1970 = 25_569
_DAY_NUMBERS, _DIGITS = (10_000, 60_000), (19e6, 21e6)


def is_date(cell: Any) -> bool:
    return isinstance(cell, datetime.date | np.datetime64) or bool(_DATE.fullmatch(visible(cell)))


def has_year_last(text: str) -> bool:
    return bool(_YEAR_LAST.fullmatch(text))


def are_day_numbers(values: Array) -> bool:
    """Whether all could be a spreadsheet's count of days."""
    return bool(_between(values, _DAY_NUMBERS).all())


def could_be_dates(values: Array) -> bool:
    """Whether all are day numbers, or all digits such as 20240131."""
    return are_day_numbers(values) or bool(_between(values, _DIGITS).all())


def days_of(moments: Any) -> Array:
    """Days for a Series of datetimes. One without a time zone is taken as UTC."""
    since = pd.to_datetime(moments, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    return np.array(since.dt.total_seconds() / SECONDS_PER_DAY, dtype=float)


def parse_days(cells: Sequence[Any], name: str, day_first: bool | None) -> Array:
    """Days for a column's distinct cells, with NaN for those that are no date.

    `day_first` settles `03/04/2024` where no other cell does.
    """
    typed = [visible(cell) for cell in cells]
    shown = shows_day_first(typed, name)
    order = day_first if shown is None else shown
    texts = pd.Series([year_first(text, name, order) for text in typed], dtype=object)
    days = _numbered_days(pd.to_numeric(texts, errors="coerce").to_numpy(dtype=float))
    is_left = np.array([bool(_DATE.fullmatch(text)) for text in texts], dtype=bool)
    # The first form is a hundred times quicker.
    for form in ("ISO8601", "mixed"):
        if is_left.any():
            moments = pd.to_datetime(texts[is_left], format=form, errors="coerce", utc=True)
            days[is_left] = days_of(moments)
            is_left &= np.isnan(days)
    return days


def shows_day_first(texts: Iterable[str], name: str) -> bool | None:
    """What the dates that can be read one way only say. None if there is no such date."""
    examples = {}
    for text in texts:
        if found := _YEAR_LAST.fullmatch(text):
            first, second = int(found[1]), int(found[3])
            if min(first, second) <= 12 < max(first, second) <= 31:
                examples[first > 12] = text
    if len(examples) > 1:
        raise ValueError(
            f"column {name!r} holds both {examples[True]!r} and {examples[False]!r}, so its day "
            "and month cannot be told apart; write its dates as 2024-01-31"
        )
    return next(iter(examples), None)


def year_first(text: str, name: str, day_first: bool | None) -> str:
    """`31/01/2024` as `2024-01-31`, and any other text as it is."""
    if not (found := _YEAR_LAST.fullmatch(text)):
        return text
    first, mark, second, year, time = found.groups("")
    is_open = int(first) != int(second) and max(int(first), int(second)) <= 12
    if day_first is None and is_open and mark != ".":
        raise ValueError(
            f"column {name!r} holds {text!r}, where the day or the month may come first; "
            "write its dates as 2024-01-31"
        )
    is_month_first = day_first is False or (day_first is None and int(second) > 12)
    month, day = (first, second) if is_month_first else (second, first)
    century = "" if len(year) == 4 else "20" if int(year) < _CENTURY_TURN else "19"
    return f"{century}{year}-{month:0>2}-{day:0>2}{time}"


def _numbered_days(values: Array) -> Array:
    days = np.select(
        # A spreadsheet's days (above any year), Unix seconds, and the milliseconds of JSON.
        [_between(values, ends) for ends in ((3_000, 80_000), (1e8, 1e10), (1e10, 1e13))],
        [values - SPREADSHEET_1970, values / SECONDS_PER_DAY, values / SECONDS_PER_DAY / 1000],
        np.nan,
    )
    if (are_digits := _between(values, _DIGITS)).any():
        digits = pd.Series(values[are_digits].astype(int).astype(str))
        days[are_digits] = days_of(pd.to_datetime(digits, format="%Y%m%d", errors="coerce"))
    return days


def _between(values: Array, ends: tuple[float, float]) -> Array:
    return (ends[0] < values) & (values < ends[1])
