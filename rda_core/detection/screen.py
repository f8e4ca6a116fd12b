"""A quick look at groups of rows, to tell which are worth a search."""

import numpy as np
from scipy.special import rel_entr

from rda_core.detection.setting import Setting
from rda_core.faults.sent import Sent
from rda_core.protocols import Array

# In nats: the surprise from which a group is searched.
SURPRISING = 8.0
# Shares of rows whose ties may be broken, and what true rows gain that way, in nats for each.
_UNTIED, _ROUGHNESS = np.array([[0.1], [0.5], [0.95]]), 0.03
# In standard deviations: a mean that has moved no further is not worth a search on its own.
_USUAL_MOVE = 0.6


def surprise(setting: Setting, groups: Array) -> Array:
    """Roughly what a fault could gain (groups, columns), in nats. `groups` count from 0."""
    posterior, batch = setting.posterior, setting.batch
    found = np.zeros((groups.max() + 1, batch.rows.shape[1]))
    judged = set(range(batch.rows.shape[1])) - set(posterior.corruption.trusted)
    for at, given in posterior.profile.conditionals(setting.blanked, judged, posterior):
        sent = batch.sent(at)
        if sent.column.kind == "date":
            continue
        present = ~np.isnan(sent.values)
        ratio = sent.marginal.alone.density(sent.values) / given.density(sent.values)
        untied = (np.log1p(_UNTIED * (ratio - 1)) - _ROUGHNESS) * present
        signs = [np.bincount(groups, each) for each in (*untied, sent.is_unread)]
        signs += [_piled_up(sent, groups), *([_moved(sent, groups)] if sent.is_number else [])]
        if len(setting.reading.places) < setting.reading.frame.shape[1]:
            # An absent column may be among the spare ones.
            signs.append(np.bincount(groups) * (np.bincount(groups, present) == 0))
        found[:, at] = np.max(signs, axis=0)
    return found


def _moved(sent: Sent, groups: Array) -> Array:
    """The gain from a number whose mean has moved far, or that has left its range."""
    counts = np.bincount(groups, ~np.isnan(sent.values))
    means = np.bincount(groups, np.nan_to_num(sent.marginal.score(sent.values)[:, 0])) / np.maximum(
        counts, 1
    )
    low, high = sent.marginal.bounds
    outside = np.bincount(groups, (sent.values < low) | (sent.values > high)) - 0.03 * counts
    return np.asarray(np.maximum(counts * (means**2 - _USUAL_MOVE**2) / 2, 2 * outside))


def _piled_up(sent: Sent, groups: Array) -> Array:
    """The gain from one value that is far more common than it should be."""
    present, gains = ~np.isnan(sent.values), np.zeros(groups.max() + 1)
    values, codes = np.unique(sent.values[present], return_inverse=True)
    keys, counts = np.unique(groups[present] * len(values) + codes, return_counts=True)
    group, code = np.divmod(keys, max(len(values), 1))
    chances = (sent.marginal.alone.density(values) * sent.marginal.resolution)[code]
    sizes = np.bincount(groups[present], minlength=len(gains))[group]
    usual = sizes * np.minimum(1.5 * chances + 0.03, (1 + np.minimum(chances, 1)) / 2)
    gain = rel_entr(counts, usual) + rel_entr(sizes - counts, sizes - usual + 1e-9)
    np.maximum.at(gains, group, gain * (counts > usual))
    return gains
