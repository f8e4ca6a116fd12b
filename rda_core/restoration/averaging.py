"""A model's answers, averaged over what each row may have been."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import ndtr, ndtri

from rda_core.profile.marginals import LevelMarginal
from rda_core.progress import track
from rda_core.protocols import Array
from rda_core.restoration.posterior import DRAWS, Posterior

# From complete coded rows to answers of shape (rows, k).
Answer = Callable[[Array], Array]

_CHUNK_CELLS = 4_000_000
_QUESTION_DRAWS = 256
_SPREAD_DRAWS = 4


def over_draws(
    posterior: Posterior, rows: Array, answer: Answer | None, count: int = DRAWS
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield row numbers, their draws, and the answers (rows, draws, k), in bounded chunks.

    A complete and trusted row is its own only draw. With no `answer`, the draws stand for it.
    """
    rows = posterior.blank(rows)
    certain = posterior.is_certain(rows)
    # A model sees one feature for each level of a category.
    marginals, chunks = posterior.profile.marginals, []
    width = sum(
        len(m.mass) if isinstance(m, LevelMarginal) and len(m.mass) > 2 else 1 for m in marginals
    )
    for group, draws in ((np.flatnonzero(certain), 1), (np.flatnonzero(~certain), count)):
        size = max(1, _CHUNK_CELLS // (draws * width))
        chunks += [(group[start : start + size], draws) for start in range(0, len(group), size)]
    for at, draws in track(chunks, "Computing effects"):
        drawn = rows[at][:, None] if draws == 1 else posterior.draws(rows[at], draws)
        if answer is None:
            yield at, drawn, drawn
            continue
        flat = drawn.reshape(-1, rows.shape[1])
        if draws == 1:
            yield at, drawn, answer(flat)[:, None]
            continue
        # Draws often repeat, above all where only flags are in doubt.
        first, copy_of = _distinct_draws(drawn)
        yield at, drawn, answer(flat[first])[copy_of].reshape(len(at), draws, -1)


def average(posterior: Posterior, rows: Array, answer: Answer, width: int) -> Array:
    """The expected answer for each row: (rows, width)."""
    averages = np.empty((len(rows), width))
    for at, _, answers in over_draws(posterior, rows, answer):
        averages[at] = answers.mean(1)
    return averages


def effects_of(responses: Array) -> Array:
    """Each further arm against the control, along the last axis."""
    return np.asarray(responses[..., 1:] - responses[..., :1])


def interval(
    posterior: Posterior, rows: Array, effect: Answer, effect_sd: Answer, alpha: float
) -> Array:
    """The low end, mean and high end (3, rows) of the mixture of each draw's Gaussian."""
    ends = np.empty((3, len(rows)))
    tails = np.array([alpha / 2, 1 - alpha / 2])[:, None]
    for at, drawn, answers in over_draws(posterior, rows, effect):
        # The model's own error varies little between a row's draws, so a few of them will do.
        few = drawn[:, :_SPREAD_DRAWS]
        variance = effect_sd(few.reshape(-1, few.shape[2])).reshape(len(at), -1) ** 2
        mean, sd = answers[:, :, 0], np.sqrt(variance.mean(1, keepdims=True)) + 1e-300
        own = mean + sd * ndtri(tails)[:, :, None]
        low, high = own.min(2), own.max(2)
        for _ in range(22 if mean.shape[1] > 1 else 0):
            middle = (low + high) / 2
            with np.errstate(over="ignore"):
                is_short = ndtr((middle[:, :, None] - mean) / sd).mean(2) < tails
            low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
        ends[::2, at], ends[1, at] = (low + high) / 2, mean.mean(1)
    return ends


def narrowing(posterior: Posterior, rows: Array, effect: Answer) -> Array:
    """For each missing cell, by how much its true value would lower the effect's deviation."""
    gaps = np.isnan(posterior.blank(rows))
    gappy = np.flatnonzero(gaps.any(1))
    gains = np.zeros(rows.shape)
    for at, drawn, answers in over_draws(posterior, rows[gappy], effect, _QUESTION_DRAWS):
        effects = answers[:, :, 0] - answers[:, :, 0].mean(1, keepdims=True)
        for column in np.flatnonzero(gaps[gappy[at]].any(0)).tolist():
            asked = gaps[gappy[at], column]
            is_level = isinstance(posterior.profile.marginals[column], LevelMarginal)
            left = _variance_within(effects[asked], drawn[asked, :, column], is_level)
            gain = effects[asked].std(1, ddof=1) - np.sqrt(left)
            gains[gappy[at[asked]], column] = np.maximum(gain, 0)
    return gains


def _variance_within(effects: Array, values: Array, is_level: bool) -> Array:
    """Var(effect | value), pooled over groups of draws with like values."""
    order = np.argsort(values, axis=1, kind="stable")
    effects, values = np.take_along_axis(effects, order, 1), np.take_along_axis(values, order, 1)
    starts = np.diff(values, axis=1, prepend=np.nan) != 0
    if not is_level:
        # Groups of about a sixteenth of the draws, which never split equal values.
        band = np.maximum.accumulate(starts * np.arange(values.shape[1]), axis=1) * 16
        starts = np.diff(band // values.shape[1], axis=1, prepend=-1) != 0
    group = np.cumsum(starts.ravel()) - 1
    means = np.bincount(group, effects.ravel()) / np.bincount(group)
    residual = effects - means[group].reshape(effects.shape)
    return np.asarray((residual**2).sum(1) / np.maximum(values.shape[1] - starts.sum(1), 1))


def _distinct_draws(drawn: Array) -> tuple[Array, Array]:
    """Flat positions of each row's distinct draws, and each draw's index among those."""
    count, draws, columns = drawn.shape
    varying = drawn - drawn[:, :1]
    varying /= np.abs(varying).max(1, keepdims=True) + 1e-300
    # Distinct draws differ under a generic projection.
    keys = (varying * np.random.default_rng(0).uniform(1, 2, columns)).sum(2)
    order = np.argsort(keys, axis=1, kind="stable")
    is_new = np.diff(np.take_along_axis(keys, order, 1), axis=1, prepend=np.nan).ravel() != 0
    flat = (order + draws * np.arange(count)[:, None]).ravel()
    copy_of = np.empty(count * draws, dtype=int)
    copy_of[flat] = np.cumsum(is_new) - 1
    return flat[is_new], copy_of
