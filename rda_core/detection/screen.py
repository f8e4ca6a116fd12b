"""A quick look at groups of rows, to tell which are worth a search."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import rel_entr

from rda_core.detection.setting import Setting
from rda_core.faults.sent import Sent
from rda_core.protocols import Array

# In nats: the surprise from which a group is searched.
SURPRISING = 8.0
# Shares of rows whose ties may be broken, and what true rows gain that way, in nats for each.
_UNTIED, _ROUGHNESS = np.array([0.1, 0.5, 0.95], dtype=np.float32)[:, None, None], 0.03
# In standard deviations: a mean that has moved no further is not worth a search on its own.
_USUAL_MOVE = 0.6


def surprise(setting: Setting, groups: Array, spared: Sequence[int] = ()) -> Array:
    """Roughly what a fault could gain (groups, columns), in nats. `groups` count from 0."""
    batch, trusted = setting.batch, {*setting.posterior.corruption.trusted, *spared}
    judged = [at for at, c in enumerate(batch.columns) if c.kind != "date" and at not in trusted]
    found = np.zeros((groups.max() + 1, len(batch.columns)))
    if not judged:
        return found
    order = np.argsort(groups, kind="stable")
    starts = np.searchsorted(groups[order], np.arange(len(found)))

    def total(cells: Array) -> Array:
        """From (..., rows) to (..., groups)."""
        return np.add.reduceat(cells.take(order, -1), starts, -1, dtype=float)

    # All figures are (columns, rows), or (columns, groups).
    sent, values = [batch.sent(at) for at in judged], batch.rows.T[judged]
    present, givens = ~np.isnan(values), setting.conditionals(judged).values()
    alone = np.array([each.marginal.alone.density(each.values) for each in sent])
    ratio = alone / [given.density(cells) for given, cells in zip(givens, values, strict=True)]
    untied = (np.log1p(_UNTIED * (ratio - 1).astype(np.float32)) - _ROUGHNESS) * present
    chances, counts = alone * [[each.marginal.resolution] for each in sent], total(present)
    signs = [
        *total(untied),
        _piled_up(values, chances, groups, counts),
        _moved(sent, counts, total),
    ]
    if any(unseen.total() > SURPRISING for unseen in setting.reading.unseen.values()):
        signs.append(total(np.array([each.is_unread for each in sent])))
    if len(setting.reading.places) < setting.reading.frame.shape[1]:
        # An absent column may be among the spare ones.
        signs.append(np.bincount(groups) * (counts == 0))
    found[:, judged] = np.max(signs, axis=0).T
    return found


def usual_surprise(setting: Setting) -> Array:
    """Each column's `surprise` for each row."""
    count = len(setting.reading.rows)
    return np.asarray(np.round(surprise(setting, np.zeros(count, dtype=int))[0] / count, 2))


def _moved(sent: Sequence[Sent], counts: Array, total: Callable[[Array], Array]) -> Array:
    """The gain from a number whose mean has moved far, or that has left its range."""
    scores, is_outside = np.zeros((2, len(sent), len(sent[0].values)))
    for at, each in enumerate(sent):
        if each.is_number:
            low, high = each.marginal.bounds
            scores[at] = each.marginal.score(each.values)[:, 0]
            is_outside[at] = (each.values < low) | (each.values > high)
    means = total(np.where(np.isnan(scores), 0, scores)) / np.maximum(counts, 1)
    outside = total(is_outside) - 0.03 * counts
    return np.asarray(np.maximum(counts * (means**2 - _USUAL_MOVE**2) / 2, 2 * outside))


def _piled_up(values: Array, chances: Array, groups: Array, sizes: Array) -> Array:
    """The gain from one value that is far more common than its `chances` in training."""
    # NaN would slow the sort severalfold.
    values, columns = np.fmin(values, np.inf), np.arange(len(values))[:, None]
    order = np.argsort(values)
    if groups.any():
        order = np.take_along_axis(order, np.argsort(groups[order], kind="stable"), 1)
    # Each column's groups in turn, and each group's values in runs.
    places = (order + len(groups) * columns).ravel()
    cells, owner = values.take(places), (groups[order] + sizes.shape[1] * columns).ravel()
    starts = np.flatnonzero(np.append(True, (cells[1:] != cells[:-1]) | (owner[1:] != owner[:-1])))
    counts = np.diff(starts, append=len(cells))
    is_pile = (counts > 1) & (cells[starts] < np.inf)
    starts, counts = starts[is_pile], counts[is_pile]
    chance, size = chances.take(places[starts]), sizes.take(owner[starts])
    usual = size * np.minimum(1.5 * chance + 0.03, (1 + np.minimum(chance, 1)) / 2)
    gain = rel_entr(counts, usual) + rel_entr(size - counts, size - usual + 1e-9)
    gains = np.zeros(sizes.size)
    np.maximum.at(gains, owner[starts], gain * (counts > usual))
    return gains.reshape(sizes.shape)
