"""An inverted flag, 1/2 for 0/1, rotated codes, or labels under new names."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from math import lgamma
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from rda_core.faults.base import CellFault, Proposal
from rda_core.faults.preimages import Preimage
from rda_core.faults.sent import Sent
from rda_core.faults.suspect import Suspect
from rda_core.protocols import Array
from rda_core.table.cells import Level, as_level, spelling
from rda_core.table.limits import MIN_GROUP

# In nats: what a like spelling is worth, and the lead that a new label's match needs.
_LIKENESS, _CLEAR_LEAD = 8.0, 3.0
_MOST_LABELS = 100


class Recoded(CellFault):
    """The column's labels or codes arrive under other names.

    Parameters
    ----------
    column : str
    mapping : dict
        The true label for each one that is sent. Any other label is true as it is.
    rate : float
        The share of rows that it befalls. Below 1, every label in `mapping` is a training label.

    Examples
    --------
    >>> print(Recoded("male", {1: 0, 2: 1}))
    male is recoded: 1 stands for 0, 2 for 1
    """

    reads_labels = True

    mapping: Mapping[Level, Level]

    def __hash__(self) -> int:
        return hash((self.column, self.rate, frozenset(self.mapping.items())))

    @property
    def rates(self) -> tuple[float, float]:
        is_shuffle = set(self.mapping) == set(self.mapping.values())
        return 0.0 if is_shuffle else 1.0, 1.0

    def corrupt(self, cells: pd.Series, rng: np.random.Generator) -> Any:
        names = {true: sent for sent, true in self.mapping.items()}
        return cells.astype(object).map(lambda cell: names.get(cell, cell))

    def preimages(self, sent: Sent) -> list[Preimage]:
        true, new, meanings = sent.values.copy(), {}, []
        for label, meaning in self.mapping.items():
            code = sent.true_code(label) if self.rate < 1 else sent.code(label)
            meanings.append(sent.true_code(meaning))
            true[sent.values == code] = meanings[-1]
            if np.isnan(code):
                new[spelling(label)] = meanings[-1]
        if new and sent.is_unread.any() and sent.labels is not None:
            positions, labels = pd.factorize(sent.labels[sent.is_unread])
            codes = np.array([new.get(spelling(label), np.nan) for label in labels])[positions]
            true[sent.is_unread] = np.where(np.isnan(codes), true[sent.is_unread], codes)
        # Once a level's name means another, that level cannot go by its own any more.
        is_stray = (
            np.isin(sent.values, meanings) & (true == sent.values) & (len(new) < len(meanings))
        )
        return [Preimage.exactly(true, ~is_stray)]

    def describe(self) -> str:
        (sent, true), *others = self.mapping.items()
        pairs = [f"{sent!r} stands for {true!r}", *(f"{s!r} for {t!r}" for s, t in others[:5])]
        return f"is recoded: {', '.join(pairs)}{', and more' if len(others) > 5 else ''}"

    @classmethod
    def propose(cls, suspect: Suspect) -> Iterator[Proposal]:
        sent = suspect.sent
        if not 0 < len(sent.codes) <= _MOST_LABELS or not (seen := _Labels.of(suspect)):
            return
        levels = [sent.label(code) for code in sent.codes]
        is_new, likeness = seen.own < 0, _likeness(seen.labels, levels, seen.own)

        def proposal(match: dict[int, int], rates: tuple[float, float]) -> Iterator[Proposal]:
            moved = {label: level for label, level in match.items() if seen.own[label] != level}
            if moved:
                cost = (
                    3 * (rates[1] < 1)
                    + lgamma(len(levels) + 1)
                    - lgamma(max(len(levels) - len(moved), 0) + 1)
                )
                cost -= sum(likeness[label, level] for label, level in moved.items())
                mapping = {seen.labels[label]: levels[level] for label, level in moved.items()}
                yield Proposal(cls(sent.name, mapping), cost, rates)

        fits = seen.totals(seen.chances) + likeness
        if 1 < len(seen.labels) <= len(levels):
            yield from proposal(_match(fits, is_new), (1, 1))
        if sent.is_number:
            return
        if is_new.any() and not is_new.all():
            # Beside the old labels, a new one may be a new level. It has to replace one that is
            # gone, look like one, or belong to a second set of names for them all.
            is_open = ~np.isin(np.arange(len(levels)), seen.own) | (is_new.sum() == len(levels))
            match = _match(np.where(is_open | (likeness > 0), fits, -1e9)[is_new], is_new[is_new])
            labels = np.flatnonzero(is_new)
            yield from proposal({labels[label]: level for label, level in match.items()}, (1, 1))
        elif not is_new.any() and len(levels) > 2:
            as_sent = seen.chances[np.arange(len(seen.chances)), seen.own[seen.positions]]
            mixed = seen.totals(0.6 * as_sent[:, None] + 0.4 * seen.chances)
            yield from proposal(_match(mixed, is_new), (0.02, 0.97))


@dataclass(frozen=True)
class _Labels:
    """The `labels` that were sent, and the level that each is `own` in training, or -1.

    For each cell that holds one: the label's position, and the `chances` of each true level.
    """

    labels: list[Level]
    own: Array
    positions: Array
    chances: Array

    @classmethod
    def of(cls, suspect: Suspect) -> "_Labels | None":
        sent = suspect.sent
        is_read = ~np.isnan(sent.values) & (sent.values != sent.column.pool_code)
        positions = np.full(len(is_read), -1)
        known, positions[is_read] = np.unique(sent.values[is_read], return_inverse=True)
        labels = [sent.label(code) for code in known[: _MOST_LABELS + 1]]
        own = [int(np.flatnonzero(np.r_[sent.codes == code, True])[0]) for code in known]
        if sent.column.is_discrete and sent.is_unread.any() and sent.labels is not None:
            at, typed = pd.factorize(sent.labels[sent.is_unread])
            # A rare new label may be one person's own, and a fault gets saved.
            common = np.flatnonzero(np.bincount(at) >= MIN_GROUP)
            positions[sent.is_unread] = np.where(
                np.isin(at, common), len(labels) + np.searchsorted(common, at), -1
            )
            labels += [as_level(typed[each]) for each in common]
            own += [len(sent.codes)] * len(common)
        if not 0 < len(labels) <= _MOST_LABELS:
            return None
        rows = np.flatnonzero(positions >= 0)
        chances = suspect.given[rows].density(sent.codes[:, None] + np.zeros(len(rows))).T
        return cls(
            labels, np.where(np.array(own) < len(sent.codes), own, -1), positions[rows], chances
        )

    def totals(self, chances: Array) -> Array:
        """The log likelihood (labels, levels) of each label's standing for each level."""
        totals = np.zeros((len(self.labels), chances.shape[1]))
        np.add.at(totals, self.positions, np.log(chances))
        return totals


def _match(fits: Array, is_new: Array) -> dict[int, int]:
    """Each label's level, one to one. A new label whose match is unclear is left out."""

    def best(fits: Array) -> tuple[dict[int, int], float]:
        labels, levels = linear_sum_assignment(fits, maximize=True)
        return dict(zip(labels.tolist(), levels.tolist(), strict=True)), fits[labels, levels].sum()

    match, total = best(fits)
    for label, level in list(match.items()):
        if is_new[label]:
            without = fits.copy()
            without[label, level] = -1e9
            if fits[label, level] <= -1e9 or total - best(without)[1] < _CLEAR_LEAD:
                del match[label]
    return match


def _likeness(labels: list[Level], levels: list[Level], own: Array) -> Array:
    """The evidence (labels, levels) from the names alone, where some of the labels are new."""
    likeness = np.zeros((len(labels), len(levels)))
    if (own >= 0).all():
        return likeness
    sent, true = ([spelling(name) for name in names] for names in (labels, levels))
    numbers = [pd.to_numeric(names, "coerce") for names in (sent, true)]
    # Codes that only count from another start keep their order.
    if len(sent) == len(true) and not np.isnan(numbers).any():
        likeness[np.argsort(numbers[0]), np.argsort(numbers[1])] = _LIKENESS
        return likeness
    for label in np.flatnonzero(own < 0):
        for level, name in enumerate(true):
            initials = "".join(word[0] for word in name.replace("_", " ").split())
            is_short = name.startswith(sent[label]) or sent[label].startswith(name)
            is_close = SequenceMatcher(None, sent[label], name).ratio() >= 0.75
            likeness[label, level] = is_short or is_close or sent[label] == initials
    return np.asarray(_LIKENESS * likeness / np.maximum(likeness.sum(1, keepdims=True), 1))
