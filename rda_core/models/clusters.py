"""Recognising rows that are plainly the same person over again."""

import numpy as np

from rda_core.protocols import Array

# The share of rows that must be repeats, which a few coincidences do not reach.
_LEAST_REPEATS = 0.05
# Fewer distinct rows than this are groups of people, such as schools, and not people.
_LEAST_PEOPLE = 30


def repeated_rows(rows: Array) -> Array | None:
    """A cluster number for each coded row, if rows agree in every cell far too often for chance."""
    person, chance = np.zeros(len(rows), dtype=int), 1.0
    for cells in rows.T:
        _, value, counts = np.unique(cells, return_inverse=True, return_counts=True)
        person = np.unique_inverse(person * len(counts) + value)[1]
        chance *= ((counts / len(rows)) ** 2).sum()
        if person.max() + 1 > (1 - _LEAST_REPEATS) * len(rows):
            return None
    # Independent columns would give a row this many twins. Columns are seldom independent, hence
    # the wide margin.
    twins_by_chance, twins = chance * len(rows), (np.bincount(person) ** 2).sum() / len(rows) - 1
    return person if twins > 10 * twins_by_chance and person.max() >= _LEAST_PEOPLE else None
