"""Deciding how each column of a training table is read, or why it is left out."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rda_core.protocols import Array
from rda_core.table import cells, dates
from rda_core.table.cells import spelling, visible
from rda_core.table.column import Column, Distinct, are_real_days, holds_numbers
from rda_core.table.identifiers import MANY_VALUES, follows_people, names_a_key, names_a_person
from rda_core.table.levels import IDENTIFIER, NEARLY_CONSTANT, learn_levels
from rda_core.table.limits import MAX_LEVELS
from rda_core.table.numerals import text_as_numbers
from rda_core.table.people import People

_DATE_NAME = re.compile(
    r"date$|[\W_](at|on)$|(^|[\W_])(date|datum|fecha|dob|born|birthday|seen|"
    r"admitted|discharged|enrolled|joined|created)($|[\W_])",
    re.IGNORECASE,
)
_SAMPLE_CELLS = 200


def recognise_all(
    frame: pd.DataFrame, people: People, keep: bool
) -> tuple[list[Column], dict[str, str], dict[str, str]]:
    """The covariates, the reason for each column left out, and the original of each copy.

    With `keep`, a column stays wherever it can be coded, because a foreign model reads it.
    """
    columns, left_out, copies = {}, {}, {}
    codes: dict[str, Array] = {}
    originals: dict[Any, str] = {}
    for name, series in frame.items():
        column = _recognise(name, series, people, keep)
        if isinstance(column, str):
            left_out[name] = column
            continue
        coded = column.encode(series, column.pool_code)[0]
        content = (column.levels, column.center, hash(coded.tobytes()))
        if originals.setdefault(content, name) == name or keep:
            columns[name], codes[name] = column, coded
        else:
            copies[name] = originals[content]
    for name, column in list(columns.items()):
        if column.kind == "category" and not _is_declared(frame[name]):
            others = [coded for other, coded in codes.items() if other != name]
            if follows_people(codes[name], others):
                left_out[name] = IDENTIFIER
                del columns[name]
    left_out |= {copy: left_out[name] for copy, name in copies.items() if name in left_out}
    return list(columns.values()), left_out, {c: o for c, o in copies.items() if o in columns}


def _recognise(name: str, series: pd.Series, people: People, keep: bool) -> Column | str:
    if holds_numbers(series):
        values = series.to_numpy(dtype=float, na_value=np.nan)
        return _numeric(name, cells.with_true_zeros(values), people, keep)
    if series.dtype.kind == "M":
        return _dated(name, dates.days_of(series), people, keep)
    found = Distinct.of(series, name)
    sample = [c for c in found.cells[:_SAMPLE_CELLS] if spelling(c) not in cells.NUMBER_GAP_WORDS]
    if _are_dates(sample):
        if keep:
            return "a date"
        day_first = dates.shows_day_first(map(visible, found.cells), name)
        days = dates.parse_days(found.cells, name, day_first)
        # Codes such as 20-45-99 only look like dates.
        if np.isnan(days).mean() <= 0.5:
            column = _dated(name, found.by_row(days), people, keep)
            return column if isinstance(column, str) else replace(column, day_first=day_first)
    is_declared = _is_declared(series)
    may_be_numbers = sample and not is_declared and not (keep and isinstance(sample[0], str))
    if may_be_numbers and (numbers := text_as_numbers(name, found, people)):
        column = _numeric(name, found.by_row(numbers[0]), people, keep)
        return column if isinstance(column, str) else replace(column, unit=numbers[1])
    return learn_levels(name, found, people, is_declared=is_declared, keep=keep)


def _numeric(name: str, values: Array, people: People, keep: bool) -> Column | str:
    values = np.where(np.isfinite(values), values, np.nan)
    known = values[~np.isnan(values)]
    distinct = np.unique(known)
    if len(distinct) == 0:
        return "empty"
    # A handful of rows shows two values by chance.
    if len(distinct) == 2 and (not keep or len(known) >= 50 or list(distinct) == [0, 1]):
        return _flag(name, values, distinct, people, keep)
    if keep and _without_variety(values, people) == NEARLY_CONSTANT:
        # Its mean and spread would give the few other values away.
        return Column(name, "number", scale=10.0 ** round(np.log10(np.abs(known).max())))
    if keep:
        return Column(name, "number", (), *_center_and_scale(known))
    if _DATE_NAME.search(name) and dates.could_be_dates(distinct):
        found = Distinct.of(values, name)
        return _dated(name, found.by_row(dates.parse_days(found.cells, name, None)), people, keep)
    if (distinct % 1 == 0).all():
        counts_the_rows = len(known) > 100 and (np.diff(known) == 1).all()
        if counts_the_rows or (len(distinct) > MANY_VALUES and names_a_person(name)):
            return "an identifier"
        if names_a_key(name):
            return _keyed(name, values, people)
    return _without_variety(values, people) or Column(name, "number", (), *_center_and_scale(known))


def _flag(name: str, values: Array, distinct: Array, people: People, keep: bool) -> Column | str:
    levels = [int(value) if value.is_integer() else float(value) for value in distinct]
    is_common = [people.are_enough(values == value) for value in distinct]
    if all(is_common) or (keep and not any(is_common)):
        return Column(name, "flag", tuple(levels))
    if not keep:
        return NEARLY_CONSTANT
    rare = levels.pop(is_common.index(False))
    return Column(name, "category", tuple(levels)).hosting([rare], 0)


def _keyed(name: str, values: Array, people: People) -> Column | str:
    found = Distinct.of(values, name)
    if len(found.cells) > MAX_LEVELS:
        return "an identifier"
    found = replace(found, cells=[int(cell) for cell in found.cells])
    column = learn_levels(name, found, people, is_declared=True, keep=False)
    return "an identifier" if column == IDENTIFIER else column


def _dated(name: str, days: Array, people: People, keep: bool) -> Column | str:
    if not keep:
        days = np.where(are_real_days(days), days, np.nan)
    known = days[~np.isnan(days)]
    if not len(known):
        return "empty"
    column = Column(name, "date", (), *_center_and_scale(known))
    if keep:
        return column
    # Runtime rows come later than all training rows, and no trend should be carried that far.
    first, last = people.ends(days)
    period = float(np.floor(first)), float(np.ceil(last))
    return _without_variety(days, people) or replace(column, period=period)


def _without_variety(values: Array, people: People) -> str | None:
    """Why to leave out a column whose mean and spread would describe a few rows, if they would."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) == 1:
        return "constant"
    differs = ~np.isnan(values) & (values != distinct[counts.argmax()])
    return None if people.are_enough(differs) else NEARLY_CONSTANT


def _are_dates(sample: list[Any]) -> bool:
    """Nine in ten are dates, or a spreadsheet's day numbers among them."""
    others = [cell for cell in sample if not dates.is_date(cell)]
    numbers = pd.to_numeric(pd.Series(others, dtype=object).map(str), errors="coerce").dropna()
    numbered = len(numbers) if dates.could_be_dates(numbers.to_numpy(dtype=float)) else 0
    return len(others) < len(sample) and len(others) - numbered <= 0.1 * len(sample)


def _center_and_scale(known: Array) -> tuple[float, float]:
    return float(known.mean()), float(known.std() or abs(known[0]) or 1.0)


def _is_declared(series: pd.Series) -> bool:
    return isinstance(series.dtype, pd.CategoricalDtype)
