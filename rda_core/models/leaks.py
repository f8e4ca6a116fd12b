"""Refusing covariates that give away the treatment or the outcome.

Such a column was measured afterwards, or is a label under another name. Adjusting for it leaves
nothing for the treatment to explain, so the effect would come out as zero, or as anything.
"""

from itertools import permutations

import numpy as np
from scipy.stats import rankdata

from rda_core.protocols import Array
from rda_core.table.column import Column
from rda_core.table.frames import listing
from rda_core.table.labels import Labels
from rda_core.table.schema import Schema
from rda_core.threads import single_threaded

# With fewer rows outside the commonest class, a column may sort them by chance.
_LEAST_ROWS = 12
# A leak leaves at most this share of the errors that guessing the commonest class makes.
_STRAY_SHARE = 0.02
# The share of the variance that rounding may leave unexplained by a formula.
_ROUNDING = 2e-4
_FORMULA_ROWS = 2_000
_MOST_TERMS = 12
_MOST_FACTORS = 4


@single_threaded()
def refuse_leaks(schema: Schema, rows: Array, labels: Labels) -> None:
    """Raise a ValueError that names the columns, if some tell a row's arm or its outcome."""
    spaced = np.random.default_rng(0).permutation(len(rows))[:_FORMULA_ROWS]
    numbers = [at for at, column in enumerate(schema.columns) if column.kind != "category"]
    for role, label, is_class in (
        ("treatment", labels.arm, True),
        ("outcome", labels.outcome, labels.is_binary),
    ):
        if len(label) - np.unique_counts(label).counts.max() < _LEAST_ROWS:
            continue
        found = [
            at
            for at, column in enumerate(schema.columns)
            if is_class
            and _sorts_classes(column, rows[:, at], label.astype(int), role == "outcome")
        ]
        found = found or [numbers[at] for at in _formula(rows[spaced][:, numbers], label[spaced])]
        if found:
            raise ValueError(_message([schema.columns[at] for at in found], role))


def _message(columns: list[Column], role: str) -> str:
    names, is_one = listing(column.name for column in columns), len(columns) == 1
    message = (
        f"{'column' if is_one else 'columns'} {names} {'gives' if is_one else 'give'} away the "
        f"{role}, so no effect can be told from {'it' if is_one else 'them'}; covariates must be "
        "known before the treatment, so leave out what was recorded with it or after it"
    )
    if role == "treatment" and len(columns[0].levels) > 2:
        message += "; if whole groups were treated together, pass their labels as cluster= instead"
    return message


def _sorts_classes(column: Column, cells: Array, label: Array, by_any_cut: bool) -> bool:
    """Whether a column's levels, or for a number its gaps and commonest value, tell the class.

    A treatment that is given from a cut-off on is a study with no overlap, and not a leak.
    """
    is_gap, classes = np.isnan(cells), label.max() + 1
    allowed = _STRAY_SHARE * (len(label) - np.bincount(label).max())
    _, value, counts = np.unique(cells, return_inverse=True, return_counts=True)
    if not column.is_discrete and len(counts) > classes:
        commonest = np.bincount(value, ~is_gap).argmax()
        if by_any_cut and not is_gap.any() and _cut_errors(value, label) <= allowed:
            return True
        value = np.where(is_gap, 2, value == commonest)
    table = np.bincount(value * classes + label, minlength=(value.max() + 1) * classes)
    table = table.reshape(-1, classes)
    # Each level's first row is sorted for free, so it counts as an error if it is alone.
    errors = len(label) - table.max(1).sum() + np.sum(table.sum(1) == 1)
    return bool(errors <= allowed)


def _cut_errors(rank: Array, label: Array) -> int:
    """The fewest errors of a threshold on the ranks, for two classes."""
    errors = label.sum() + np.bincount(rank, 1 - 2 * label).cumsum()
    return int(min(errors.min(), len(label) - errors.max()))


def _formula(cells: Array, label: Array) -> list[int]:
    """The columns whose sum, product, ratio or monotone transform is the label, if any."""
    if not cells.size:
        return []
    terms, is_exact = _fewest_terms(cells, label)
    if is_exact:
        return sorted(terms)
    for at in terms[:_MOST_FACTORS]:
        known = ~np.isnan(cells[:, at])
        if _fewest_terms(rankdata(cells[known, at])[:, None], rankdata(label[known]))[1]:
            return [at]
    # A product or a ratio is nearly linear in its factors, so they are among the first terms.
    pairs = list(permutations(terms[:_MOST_FACTORS], 2))
    with np.errstate(all="ignore"):
        derived = [
            form
            for first, second in (cells[:, pair].T for pair in pairs)
            for form in (first * second, first / second, first / second**2, np.log(first / second))
        ]
    sources = [(at,) for at in terms] + [pair for pair in pairs for _ in range(4)]
    terms, is_exact = _fewest_terms(np.column_stack([cells[:, terms], *derived]), label)
    return sorted({at for term in terms for at in sources[term]}) if is_exact else []


def _fewest_terms(cells: Array, label: Array) -> tuple[list[int], bool]:
    """Forward selection from the best pair, and whether it reproduces the label."""
    is_known = np.isfinite(cells)
    if len(label) < 2 * _LEAST_ROWS or not cells.size or not label.std():
        return [], False
    left = np.where(is_known, cells, 0)
    left = np.where(is_known, left - left.sum(0) / np.maximum(is_known.sum(0), 1), 0)
    left /= np.linalg.norm(left, axis=0) + 1e-300
    residual = label - label.mean()
    # After less before may be all but unrelated to either alone.
    alone, ties = residual @ left, left.T @ left
    partner = (alone - ties * alone[:, None]) ** 2 / np.maximum(1 - ties**2, 1e-8)
    first, second = np.unravel_index((alone[:, None] ** 2 + partner).argmax(), ties.shape)
    terms = [int(first if abs(alone[first]) >= abs(alone[second]) else second)]
    while not _reproduces(cells[:, terms], label):
        direction = left[:, terms[-1]] / (np.linalg.norm(left[:, terms[-1]]) + 1e-300)
        left = left - np.outer(direction, direction @ left)
        gains = (residual @ left) ** 2 / np.maximum((left**2).sum(0), 1e-8)
        gains[terms] = 0
        if len(terms) == _MOST_TERMS or not gains.any():
            return terms, False
        terms.append(int(gains.argmax()))
    for at in list(terms):
        if _reproduces(cells[:, [term for term in terms if term != at]], label):
            terms.remove(at)
    return terms, True


def _reproduces(cells: Array, label: Array) -> bool:
    """Whether a linear fit is exact but for rounding, and for a few rows that were mistyped."""
    is_complete = np.isfinite(cells).all(1)
    cells, label = cells[is_complete], label[is_complete]
    if len(label) < _LEAST_ROWS * (1 + cells.shape[1]) or not cells.size:
        return False
    basis = np.insert((cells - cells.mean(0)) / (cells.std(0) + 1e-300), 0, 1, axis=1)
    kept = np.ones(len(label), dtype=bool)
    for _ in range(2):
        errors = (label - basis @ np.linalg.lstsq(basis[kept], label[kept])[0]) ** 2
        kept = errors <= np.quantile(errors, 1 - _STRAY_SHARE)
    # The rows that remain must still vary, or an outcome that is nearly always zero would pass.
    is_varied = len(label[kept]) - np.unique_counts(label[kept]).counts.max() >= _LEAST_ROWS
    return bool(is_varied and errors[kept].mean() < _ROUNDING * label[kept].var())
