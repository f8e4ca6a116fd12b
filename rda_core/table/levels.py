"""The levels of a training column: which spellings are one level, and which levels are rare."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rda_core.protocols import warn
from rda_core.table import cells
from rda_core.table.cells import Level, spelling, visible
from rda_core.table.column import OTHER, Column, Distinct
from rda_core.table.identifiers import MANY_VALUES, names_a_person
from rda_core.table.limits import MAX_LEVELS, MIN_GROUP
from rda_core.table.people import People

IDENTIFIER = "an identifier or free text"
NEARLY_CONSTANT = "nearly constant"
# A spelling this much rarer than its usual form is a typo, not a level.
_STRAY_SHARE = 0.02


def learn_levels(
    name: str, found: Distinct, people: People, *, is_declared: bool, keep: bool
) -> Column | str:
    """The column, or the reason to leave it out. A declared category's levels never merge."""
    if len(found.cells) > max(MANY_VALUES, found.counts.sum() / 2):
        return IDENTIFIER
    is_gap = [not visible(cell) for cell in found.cells] if is_declared else _gaps(found.cells)
    # A foreign model may tell any two spellings apart.
    is_exact = is_declared or keep
    level_of = [-1 if gap else at for at, gap in enumerate(is_gap)]
    misspelt: dict[str, str] = {}
    if not is_exact:
        level_of, misspelt = _folded(found, is_gap)
    kept = sorted(set(level_of) - {-1}, key=lambda at: _sort_key(found.cells[at]))
    if not kept:
        return "empty"
    levels = [_level(found.cells[at], is_exact) for at in kept]
    place = {at: position for position, at in enumerate(kept)}
    codes = np.array([place.get(at, -1) for at in [*level_of, -1]])[found.positions]
    rows = np.bincount(codes[codes >= 0])
    is_common = people.count(codes, len(kept)) >= MIN_GROUP
    is_mostly_rare = rows[~is_common].sum() > rows.sum() / 2
    if len(kept) > MANY_VALUES and (is_mostly_rare or names_a_person(name)):
        return IDENTIFIER
    if (count := len(kept) if keep else is_common.sum()) > MAX_LEVELS:
        raise ValueError(
            f"column {name!r} has {count:,} levels and the limit is {MAX_LEVELS:,}; "
            "group its rare levels or leave it out"
        )
    common = tuple(level for level, stays in zip(levels, is_common, strict=True) if stays)
    column = Column(name, "flag" if len(common) == 2 else "category", common)
    if keep and not is_common.all():
        rare = [level for level, stays in zip(levels, is_common, strict=True) if not stays]
        host = int(rows[is_common].argmax()) if common else 0
        return Column(name, "category", common or (OTHER,)).hosting(rare, host)
    if misspelt:
        pairs = ", ".join(f"{form!r} as {usual!r}" for form, usual in [*misspelt.items()][:3])
        warn(f"column {name!r}: rare spellings are read as the usual ones, such as {pairs}")
    if common and people.are_enough(np.append(~is_common, False)[codes]):
        return replace(column, kind="category", levels=(*common, OTHER), pooled=True)
    if len(common) > 1 or keep:
        return column
    return "constant" if len(kept) == 1 else NEARLY_CONSTANT if common else IDENTIFIER


def with_usual_spellings(typed: pd.Series) -> pd.Series:
    """A column of text with its padded and form spellings as `fit` would read them."""
    found = Distinct.of(typed, str(typed.name))
    pairs = zip(found.cells, _folded(found, _gaps(found.cells))[0], strict=True)
    usual = {cell: cell if at < 0 else found.cells[at].strip() for cell, at in pairs}
    return typed.map(usual).astype(typed.dtype)


def _folded(found: Distinct, is_gap: list[bool]) -> tuple[list[int], dict[str, str]]:
    """For each distinct cell, the one that stands for its level, or -1; and the form spellings."""
    families: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for at in np.argsort(-found.counts, kind="stable"):
        if not is_gap[at]:
            families[spelling(found.cells[at])][visible(found.cells[at])].append(at)
    is_yes_no = families.keys() <= {"yes", "no", "1", "0"}
    level_of, misspelt = [-1] * len(is_gap), {}
    for family in families.values():
        rows = {form: found.counts[ats].sum() for form, ats in family.items()}
        usual = max(rows, key=rows.__getitem__)
        least = max(MIN_GROUP, _STRAY_SHARE * rows[usual])
        # Two common spellings, such as AA and Aa, show that spelling matters in this family.
        is_one_level = is_yes_no or sum(count >= least for count in rows.values()) < 2
        for form, ats in family.items():
            for at in ats:
                level_of[at] = family[usual if is_one_level else form][0]
            if is_one_level and form != usual:
                misspelt[form] = usual
    return level_of, misspelt


def _gaps(distinct: Sequence[Any]) -> list[bool]:
    texts = [visible(cell) for cell in distinct]
    words = {text for text in texts if spelling(text) not in cells.GAP_WORDS}
    # Among codes such as EU and APAC, NA is one more code.
    codes = {word for word in words if re.fullmatch("[A-Z]{2,5}", word)}
    if codes and len(codes) >= len(words) / 2 and not {"YES", "TRUE", "FALSE"} & codes:
        words.add("NA")
    return [text not in words for text in texts]


def _level(cell: Any, is_exact: bool) -> Level:
    return str(cell) if is_exact and isinstance(cell, str) else cells.as_level(cell)


def _sort_key(cell: Any) -> tuple[str, str]:
    return spelling(cell), str(cell)
