"""Whether a training column of text holds numbers, and in which unit."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from rda_core.protocols import Array, warn
from rda_core.table.cells import (
    NUMBER_GAP_WORDS,
    parse_numbers,
    spelling,
    starts_like_number,
    visible,
)
from rda_core.table.column import Distinct
from rda_core.table.frames import listing
from rda_core.table.identifiers import MANY_VALUES
from rda_core.table.limits import MIN_GROUP
from rda_core.table.measures import parse_measures
from rda_core.table.people import People

# With no more values than this, levels lose nothing, so only plain numbers are numbers.
_FEW_VALUES = 10
_SAMPLE_CELLS = 200
_MOST_UNITS = 3
# The share of a column's values, or of its rows, that may be no number.
_STRAY_SHARE = 0.1
# A diagnosis such as V58, or a ward such as 11B.
_LETTERED_CODE = re.compile(r"[A-Z]\d[\d.]*|\d+[A-Z]")


def text_as_numbers(name: str, found: Distinct, people: People) -> tuple[Array, str] | None:
    """Each distinct cell's number or NaN, with the column's unit. None if these are no numbers."""
    sample = [visible(cell) for cell in found.cells[:_SAMPLE_CELLS]]
    if len(sample) > _FEW_VALUES and np.mean([*map(starts_like_number, sample)]) < 0.5:
        return None
    values, units = parse_measures(found.cells, name)
    is_word = np.isnan(values)
    is_word[is_word] = [spelling(c) not in NUMBER_GAP_WORDS for c in _among(found, is_word)]
    is_number = ~np.isnan(values)
    count = len(np.unique(values[is_number]))
    if count <= MANY_VALUES and are_dotted_codes(zip(found.cells, found.counts, strict=True)):
        return None
    if count <= _FEW_VALUES:
        is_plain = not np.isnan(parse_numbers(found.cells, name)[is_word | is_number]).any()
        return (values, "") if is_plain else None
    unit = _usual_unit(values, units, found, people)
    is_unread = is_word | ((units != "") & (units != unit))
    if _holds_lettered_codes(found, is_word | (units != ""), len(set(units[is_number])) > 1):
        return None
    is_minor = found.counts[is_unread].sum() <= _STRAY_SHARE * found.counts[is_number].sum()
    if not is_minor and is_unread.sum() > _STRAY_SHARE * is_number.sum():
        examples = dict(zip(units[is_number], _among(found, is_number), strict=True))
        if len(examples) > _MOST_UNITS or is_word.sum() > _STRAY_SHARE * is_number.sum():
            return None
        raise ValueError(
            f"column {name!r} holds numbers in several units, such as "
            f"{listing(examples.values())}; convert them to one"
        )
    if unread := _among(found, is_unread):
        warn(f"column {name!r} holds numbers, so {listing(unread, 3)} count as missing")
    return np.where(is_unread, np.nan, values), unit


def are_dotted_codes(counted: Iterable[tuple[Any, int]]) -> bool:
    """Whether two common cells differ by trailing zeros alone, as codes 250.1 and 250.10 do."""
    texts = {visible(cell) for cell, count in counted if count >= MIN_GROUP}
    numbers = [float(text) for text in texts if re.fullmatch(r"\d+\.\d+", text)]
    return len(set(numbers)) < len(numbers)


def _holds_lettered_codes(found: Distinct, has_letters: Array, has_several_units: bool) -> bool:
    """One letter after every number, as in 37C, is a unit."""
    texts = zip(map(visible, _among(found, has_letters)), found.counts[has_letters], strict=True)
    rows = [
        count
        for text, count in texts
        if _LETTERED_CODE.fullmatch(text) and (has_several_units or text[0].isalpha())
    ]
    return bool(sum(rows) >= MIN_GROUP)


def _usual_unit(values: Array, units: Array, found: Distinct, people: People) -> str:
    rows: Counter[str] = Counter()
    for at in np.flatnonzero(units != ""):
        rows[units[at]] += found.counts[at]
    if not rows:
        return ""
    unit = rows.most_common(1)[0][0]
    bare = values[(units == "") & np.isfinite(values)]
    # Bare numbers of another size, such as 52000 beside 48k, are in another unit.
    low, high = np.quantile(bare, [0.1, 0.9]) if len(bare) > _FEW_VALUES else (-np.inf, np.inf)
    fits = low <= np.median(values[units == unit]) <= high
    return unit if fits and people.are_enough(found.by_row(units == unit) == 1) else ""


def _among(found: Distinct, chosen: Array) -> list[Any]:
    return [found.cells[at] for at in np.flatnonzero(chosen)]
