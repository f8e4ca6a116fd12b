"""Numbers typed with a limit or a unit: `<1`, `75+`, `70 kg`."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from rda_core.protocols import Array
from rda_core.table.cells import parse_numbers, spelling

_MEASURE = re.compile(
    r"(?:[<>\u2264\u2265]=? ?)?(?P<number>[-+$\u20ac\u00a3]?[.,]?\d(?:[\d.,' ]*\d)?%?) ?\+? ?"
    r"(?P<unit>(?:[^\W\d_]|\u00b0)[^\s+]*)?\+?"
)


def parse_measures(
    cells: Sequence[Any], name: str, typical: float | None = None
) -> tuple[Array, Array]:
    """Each cell's number or NaN, and its unit or "". A limit counts as the limit itself."""
    values = parse_numbers(cells, name, typical)
    bare, units = list(cells), np.full(len(cells), "", dtype=object)
    is_decorated = False
    for at in np.flatnonzero(np.isnan(values)):
        if found := _MEASURE.fullmatch(spelling(bare[at])):
            bare[at], units[at] = found["number"], _singular(found["unit"] or "")
            is_decorated = True
    return parse_numbers(bare, name, typical) if is_decorated else values, units


def _singular(unit: str) -> str:
    return unit.removesuffix("s") if len(unit) > 2 and unit.isalpha() else unit
