"""Settling once for a file how it writes numbers, so that no chunk has to guess."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from rda_core.table import cells
from rda_core.table.io.buffers import holds_character

_SAMPLE_CELLS = 300


def find_decimal_commas(
    head: pa.Table, separator: str | None, typical: Mapping[str, float]
) -> dict[str, bool]:
    """For each text column of numbers: whether it has decimal commas. Open cases are left out.

    A column's own cells decide, or else the other columns, or else its `typical` magnitude.
    """
    texts = {name: head[name] for name in head.column_names if is_text(head[name])}
    if not has_open_marks(head, separator):
        return {name: False for name in texts if name in typical}
    samples = {name: _sample(column) for name, column in texts.items()}
    samples = {n: s for n, s in samples.items() if n in typical or cells.are_mostly_numbers(s)}
    shown = {name: cells.shows_decimal_comma(sample) for name, sample in samples.items()}
    habits = set(shown.values()) - {None}
    habit = habits.pop() if len(habits) == 1 else None
    found = {}
    for name, sample in samples.items():
        known = habit if shown[name] is None else shown[name]
        if known is None:
            known = _by_magnitude(sample, separator, typical.get(name))
        if known is not None:
            found[name] = known
        elif not typical:
            _refuse_open_point(name, sample)
    return found


def has_open_marks(table: pa.Table, separator: str | None) -> bool:
    """Whether any cell has a mark to settle. Between commas, a point by itself marks decimals."""
    marks = "," if separator == "," else ",."
    return any(is_text(column) and holds_character(column, marks) for column in table.columns)


def has_marked_numbers(table: pa.Table) -> bool:
    """Whether a column of text has a comma or a point, and is mostly numbers."""
    marked = (c for c in table.columns if is_text(c) and holds_character(c, ",."))
    return any(cells.are_mostly_numbers(_sample(column)) for column in marked)


def with_decimal_points(table: pa.Table, decimal_commas: Mapping[str, bool]) -> pa.Table:
    """The table with those columns' numbers written with a decimal point and no grouping."""
    for name, has_decimal_comma in decimal_commas.items():
        column = table[name]
        if not holds_character(column, ",." if has_decimal_comma else ","):
            continue
        # Each distinct cell is rewritten once.
        distinct = pc.unique(column)
        bare = pc.replace_substring_regex(distinct, r"[\s\x{a0}\x{202f}'\x{2019}]", "")
        point, comma = (
            pc.match_substring_regex(bare, rf"(?i)^[^\pL\d.,]*({number})[^\pL\d.,]*$")
            for number in (cells.POINT_NUMBER, cells.COMMA_NUMBER)
        )
        comma = comma if has_decimal_comma else pc.and_not(comma, point)
        from_comma = pc.replace_substring(pc.replace_substring(bare, ".", ""), ",", ".")
        from_point = pc.if_else(point, pc.replace_substring(bare, ",", ""), distinct)
        rewritten = pc.if_else(comma, from_comma, from_point).take(pc.index_in(column, distinct))
        table = table.set_column(table.column_names.index(name), name, rewritten)
    return table


def is_text(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def _sample(column: pa.ChunkedArray) -> list[str]:
    """Some distinct cells of each shape, since any one mark may be the evidence."""
    distinct = pc.unique(column).drop_null()
    marked = [distinct.filter(pc.match_substring(distinct, mark)) for mark in ",."]
    parts = [part[:_SAMPLE_CELLS].to_pylist() for part in (distinct, *marked)]
    return list(dict.fromkeys(cell for part in parts for cell in part))


def _by_magnitude(sample: list[str], separator: str | None, typical: float | None) -> bool | None:
    if any("," in cell for cell in sample):
        is_grouped = cells.marks_thousands(sample, ",", typical)
        return None if is_grouped is None else not is_grouped
    # Semicolons are the separator of those who group thousands with a point.
    if separator == ";":
        return cells.marks_thousands(sample, ".", typical, least=1)
    return separator != "," and bool(cells.marks_thousands(sample, ".", typical))


def _refuse_open_point(name: str, sample: list[str]) -> None:
    # An open comma can wait until the column is used, but a point would pass as a decimal one.
    if not any("," in cell for cell in sample):
        example = next(cell for cell in sample if "." in cell)
        raise ValueError(
            f"column {name!r} holds {example!r}, where the point may mark decimals or thousands; "
            "write its numbers without grouping, and its decimals with a comma"
        )
