"""What one typed cell means: a gap, a number or a level."""

import math
import numbers
import re
import string
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from rda_core.protocols import Array

Level = bool | int | float | str

_SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
# Stata's and SAS's kinds of missing value.
_LETTERED_GAPS = {f".{letter}" for letter in string.ascii_lowercase + "_"}
GAP_WORDS = frozenset(
    {"", "na", "n/a", "nan", "null", "<na>", "nat", "\\n", "?", "."}
    | _SPREADSHEET_ERRORS
    | _LETTERED_GAPS
)
# Gaps among numbers, but possible levels among words.
NUMBER_GAP_WORDS = (
    GAP_WORDS
    | {"none", "-", "--", "missing", "unknown"}
    | {"refused", "don't know", "no answer", "not applicable"}
)
# As a label or an outcome, "none" is an answer: no children, no relapse.
NO_ANSWER_WORDS = NUMBER_GAP_WORDS - {"none"}
TRUTH_WORDS = {"yes": 1, "y": 1, "t": 1, "1": 1, "no": 0, "n": 0, "f": 0, "0": 0}

POINT_NUMBER = r"[+-]?([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?(e[+-]?\d+)?"
COMMA_NUMBER = r"[+-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?(e[+-]?\d+)?"

_POINT, _COMMA = re.compile(POINT_NUMBER), re.compile(COMMA_NUMBER)
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_DECORATION = re.compile(r"[\s\0'$\u20ac\u00a3\u00a5]")
# What exports leave in a word: NULs, zero-width marks and colour codes.
_HIDDEN = re.compile(r"[\0\u200b\ufeff]|\x1b\[[\d;]*m")
_FULL_STOP = re.compile(r"(?<=[^\W\d_]{2})\.$")
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014\u2212", "''\"\"----")
_RESPELLED_NUMBER = re.compile(r"[+-]?(\d+\.\d*(e[+-]?\d+)?|\d+e[+-]\d+|\d{1,15})")
# The smallest IBM float, which is what some readers make of a zero in a SAS transport file.
_SAS_ZERO = (5.39e-79, 5.4e-79)


def visible(cell: Any) -> str:
    """The cell as a reader sees it: without padding, hidden marks or typographic variants."""
    text = cell.decode() if isinstance(cell, bytes) else str(cell)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    return " ".join(_HIDDEN.sub("", text).split())


def spelling(cell: Any) -> str:
    """One spelling for all the ways to type a value: `1`, `"1.0"` and `True` agree."""
    text = _FULL_STOP.sub("", visible(cell)).casefold()
    text = {"true": "1", "false": "0"}.get(text, text)
    if not _RESPELLED_NUMBER.fullmatch(text):
        return text
    number = float(as_level(float(text)))
    return str(int(number)) if number.is_integer() else repr(number)


def as_level(cell: Any) -> Level:
    """The cell as a plain value that JSON can hold."""
    if isinstance(cell, np.generic):
        cell = cell.item()
    if isinstance(cell, float) and _SAS_ZERO[0] < cell < _SAS_ZERO[1]:
        return 0.0
    return cell if isinstance(cell, bool | int | float) else str(cell).strip()


def are_bits(values: Array) -> Array:
    """Which numbers are 0, 1 or missing."""
    return np.asarray((values == 0) | (values == 1) | np.isnan(values))


def are_sas_zeros(values: Array) -> Array:
    return (values > _SAS_ZERO[0]) & (values < _SAS_ZERO[1])


def with_true_zeros(values: Array) -> Array:
    """The numbers with SAS's 5.4e-79 as 0."""
    is_zero = are_sas_zeros(values)
    return np.where(is_zero, 0.0, values) if is_zero.any() else values


def parse_numbers(cells: Sequence[Any], name: str, typical: float | None = None) -> Array:
    """Read a column's distinct cells as numbers, with NaN for those that are none.

    `typical` is the column's usual magnitude, which settles whether `1,234` has a decimal comma.
    """
    values = np.full(len(cells), np.nan)
    texts: dict[int, str] = {}
    for position, cell in enumerate(cells):
        if isinstance(cell, numbers.Real | Decimal | np.bool_):
            values[position] = float(cell)
        else:
            texts[position] = _bare(cell)
    has_comma = any("," in text for text in texts.values())
    comma = has_comma and _uses_decimal_comma(list(texts.values()), name, typical)
    for position, text in texts.items():
        values[position] = _number(text, comma)
    return with_true_zeros(values)


def _bare(cell: Any) -> str:
    text = unicodedata.normalize("NFKC", str(cell)).translate(_TYPOGRAPHY).strip().casefold()
    text = _DECORATION.sub("", {"true": "1", "false": "0"}.get(text, text))
    if text.endswith("-") and text[:1].isdigit():
        return f"-{text[:-1]}"
    return f"-{text[1:-1]}" if text.startswith("(") and text.endswith(")") else text


def _number(text: str, decimal_comma: bool) -> float:
    digits = text.removesuffix("%")
    if decimal_comma and _COMMA.fullmatch(digits):
        digits = digits.replace(".", "").replace(",", ".")
    elif "," in digits and _POINT.fullmatch(digits):
        digits = digits.replace(",", "")
    if "_" in digits:
        return math.nan
    try:
        return float(digits) / (100 if text.endswith("%") else 1)
    except ValueError:
        return math.nan


def starts_like_number(text: str) -> bool:
    return bool(re.match(r"\W{0,3}\d", text.strip()))


def are_mostly_numbers(cells: Sequence[Any]) -> bool:
    """Whether nine in ten of the cells that are no gaps read as numbers, with either mark."""
    known = [_bare(cell) for cell in cells if spelling(cell) not in NUMBER_GAP_WORDS]
    words = sum(math.isnan(_number(text, True)) for text in known)
    return words <= max(0.1 * len(known), len(known) > 3)


def shows_decimal_comma(cells: Sequence[Any]) -> bool | None:
    """The vote of the cells that can be read one way only. None if there is no such cell."""
    texts = [_bare(cell).removesuffix("%") for cell in cells]
    votes = [bool(_COMMA.fullmatch(text)) - bool(_POINT.fullmatch(text)) for text in texts]
    return sum(votes) > 0 if any(votes) else None


def marks_thousands(
    cells: Sequence[Any], mark: str, typical: float | None, least: int = 5
) -> bool | None:
    """Whether `mark` groups thousands, in a column whose cells such as `1,250` could be either.

    The `typical` magnitude decides, or else whole numbers beside at `least` so many of them.
    None if neither does.
    """
    texts = [_bare(cell).removesuffix("%").lstrip("+-") for cell in cells]
    either = {text for text in texts if mark in text and _EITHER.fullmatch(text)}
    if not either:
        return False
    if typical:
        as_thousands = float(np.median([_number(text, mark == ".") for text in either]))
        return as_thousands / typical < math.sqrt(1000)
    # Decimals of a fixed length leave no whole number, and trimmed ones vary in length.
    is_beside_whole = any(text.isdigit() and text.strip("0") for text in texts)
    return True if len(either) >= least and is_beside_whole else None


def _uses_decimal_comma(texts: Sequence[str], name: str, typical: float | None) -> bool:
    if (shown := shows_decimal_comma(texts)) is not None:
        return shown
    if (is_grouped := marks_thousands(texts, ",", typical)) is not None:
        return not is_grouped
    example = next(text for text in texts if "," in text and not math.isnan(_number(text, True)))
    raise ValueError(
        f"column {name!r} holds {example!r}, where the comma may mark decimals or thousands; "
        "write its numbers with a decimal point and no grouping"
    )
